"""The macros and primitives of generated C, as templates of the prefix `NAME`."""

MACROS = (
    "INLINE",
    "APART",
    "RARELY",
    "FEW_REGISTERS",
    "SETTLE",
    "UNROLL",
    "STAY_A_BRANCH",
    "RELOAD",
)
PREAMBLE = """#ifdef __GNUC__
#define {NAME}_INLINE static inline __attribute__((always_inline))
#define {NAME}_APART static __attribute__((noinline, unused))
#define {NAME}_RARELY(condition) __builtin_expect(condition, 0)
#else
#define {NAME}_INLINE static inline
#define {NAME}_APART static inline
#define {NAME}_RARELY(condition) (condition)
#endif

/* SETTLE changes nothing, but keeps the compiler from rearranging a value into a form that needs
 * more of the Cortex-M0+'s few registers. */
#if defined(__GNUC__) && defined(__ARM_ARCH_6M__)
#define {NAME}_FEW_REGISTERS 1
#define {NAME}_SETTLE(value) __asm__("" : "+r"(value))
#else
#define {NAME}_FEW_REGISTERS 0
#define {NAME}_SETTLE(value) (void)0
#endif
#if {NAME}_FEW_REGISTERS && defined(__clang__) && !defined(__OPTIMIZE_SIZE__)
#define {NAME}_UNROLL _Pragma("unroll")
#define {NAME}_STAY_A_BRANCH __asm__ volatile("") /* the core has no conditional move */
#else
#define {NAME}_UNROLL
#define {NAME}_STAY_A_BRANCH (void)0
#endif"""
# Among many comparisons, values that the compiler kept at hand would only crowd the stack.
RELOAD = """#if {NAME}_FEW_REGISTERS
#define {NAME}_RELOAD __asm__ volatile("" : : : "memory")
#else
#define {NAME}_RELOAD (void)0
#endif"""
HELPERS = {
    "clamp": """(int32_t value, int32_t low, int32_t high)
{{
#if {NAME}_FEW_REGISTERS
    /* The ends are constants. Shifts test for a range of so many bits without loading them. */
    if (high > 0 && !(high & (high + 1)) && (low == 0 || low == ~high)) {{
        int spare = __builtin_clz((unsigned)high) - 1;
        int32_t kept = (int32_t)((uint32_t)value << spare), lost;
        kept = low == 0 ? value >> (31 - spare) : spare == 16 ? (int16_t)value : kept;
        {NAME}_SETTLE(kept);
        lost = low == 0 ? kept
            : spare == 1 ? (kept ^ value) < 0 : (spare == 16 ? kept : kept >> spare) != value;
        if (!{NAME}_RARELY(lost))
            return value;
        __asm__ volatile("" : "+r"(high));
        return low == 0 ? (value < 0 ? 0 : high) : (value >> 31) ^ high;
    }}
#endif
    if ({NAME}_RARELY((uint32_t)value - (uint32_t)low > (uint32_t)high - (uint32_t)low))
        return value < low ? low : high;
    return value;
}}""",
    "smaller": "(int32_t one, int32_t other) {{ return one > other ? other : one; }}",
    "larger": "(int32_t one, int32_t other) {{ return one < other ? other : one; }}",
    "at_most": """(int32_t value, int32_t most)
{{
    if ({NAME}_RARELY(value > most))
        return most;
    return value;
}}""",
    "at_least": """(int32_t value, int32_t least)
{{
    if ({NAME}_RARELY(value < least))
        return least;
    return value;
}}""",
    "magnitude": "(int32_t value) {{ return value < 0 ? -value : value; }}",
    "popcount": """(uint32_t bits)
{{
    bits -= (bits >> 1) & 0x55555555u;
    bits = (bits & 0x33333333u) + ((bits >> 2) & 0x33333333u);
    return (int32_t)((((bits + (bits >> 4)) & 0x0f0f0f0fu) * 0x01010101u) >> 24);
}}""",
}
