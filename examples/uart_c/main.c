/*
 * A forecaster for the RP2040 with no SDK and no C library. It runs from RAM.
 *
 * Send a reading as a line of text to UART0 (GP0 out, GP1 in, 115200 baud), and the next forecast
 * comes back. An empty line is a missing reading. See docs/c.md for how to build it.
 */
#include "forecaster.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define CLK_REF_CTRL REGISTER(0x40008030)
#define CLK_SYS_CTRL REGISTER(0x4000803C)
#define CLK_PERI_CTRL REGISTER(0x40008048)
#define RESETS_CLEAR REGISTER(0x4000F000)
#define RESETS_DONE REGISTER(0x4000C008)
#define GPIO_CTRL(pin) REGISTER(0x40014004 + 8 * (pin))
#define XOSC_CTRL REGISTER(0x40024000)
#define XOSC_STATUS REGISTER(0x40024004)
#define UART(offset) REGISTER(0x40034000 + (offset))

enum { UART_DATA = 0x00, UART_FLAGS = 0x18, UART_IBRD = 0x24, UART_FBRD = 0x28 };
enum { UART_LINE = 0x2C, UART_CONTROL = 0x30, RECEIVE_EMPTY = 1 << 4, TRANSMIT_FULL = 1 << 5 };

static forecaster_state state;

/* Run the core and the UART from the Pico's 12 MHz crystal. */
static void start_uart(void)
{
    const uint32_t blocks = 1u << 22 | 1u << 8 | 1u << 5; /* UART0, the pads and the pins */
    XOSC_CTRL = 0xFABAA0;
    while (!(XOSC_STATUS >> 31)) {}
    CLK_REF_CTRL = 2;
    CLK_SYS_CTRL = 0;
    CLK_PERI_CTRL = 1 << 11 | 4 << 5;
    RESETS_CLEAR = blocks;
    while ((RESETS_DONE & blocks) != blocks) {}
    UART(UART_IBRD) = 6; /* 12 MHz / 16 / 115200 = 6 + 33/64 */
    UART(UART_FBRD) = 33;
    UART(UART_LINE) = 0x70; /* 8 bits, FIFOs on */
    UART(UART_CONTROL) = 0x301;
    GPIO_CTRL(0) = 2;
    GPIO_CTRL(1) = 2;
}

/* The next character, with CR and CRLF turned into LF. */
static int receive(void)
{
    static int previous;
    for (;;) {
        while (UART(UART_FLAGS) & RECEIVE_EMPTY) {}
        int before = previous;
        previous = (int)(UART(UART_DATA) & 0xFF);
        if (previous != '\n' || before != '\r')
            return previous == '\r' ? '\n' : previous;
    }
}

static void send(const char *text)
{
    for (; *text; text++) {
        while (UART(UART_FLAGS) & TRANSMIT_FULL) {}
        UART(UART_DATA) = (uint8_t)*text;
    }
}

/* Read a whole line. Return 0 unless it is empty or a decimal number. */
static int receive_reading(int32_t *reading)
{
    double digits = 0, divisor = 1;
    int length = 0, has_point = 0, has_digit = 0, is_number = 1;
    for (int next; (next = receive()) != '\n'; length += length < 100) {
        if (next >= '0' && next <= '9') {
            digits = digits * 10 + (next - '0');
            divisor *= has_point ? 10 : 1;
            has_digit = 1;
        } else if (next == '-' && length == 0) {
            divisor = -1;
        } else if (next == '.' && !has_point) {
            has_point = 1;
        } else {
            is_number = 0;
        }
    }
    *reading = length ? forecaster_to_fixed(&state, digits / divisor) : FORECASTER_MISSING;
    return length == 0 || (is_number && has_digit && length < 100);
}

static void send_with_six_decimals(double value)
{
    char text[24], *start = text + sizeof text;
    uint64_t millionths = (uint64_t)((value < 0 ? -value : value) * 1e6 + 0.5);
    *--start = '\0';
    for (int place = 0; millionths || place < 7; place++, millionths /= 10) {
        if (place == 6)
            *--start = '.';
        *--start = (char)('0' + millionths % 10);
    }
    send(value < 0 ? "-" : "");
    send(start);
}

__attribute__((used)) static void serve(void)
{
    start_uart();
    forecaster_init(&state);
    send("ready\r\n");
    for (;;) {
        int32_t reading, forecast;
        if (!receive_reading(&reading))
            send("error: not a number");
        else if ((forecast = forecaster_step_fixed(&state, reading)) != FORECASTER_MISSING)
            send_with_six_decimals(forecaster_from_fixed(&state, forecast));
        send("\r\n");
    }
}

/* The entry point. The linker script puts it first in RAM, where the boot ROM starts a program. */
__attribute__((naked, section(".entry"))) void _start(void)
{
    __asm("ldr r0, =0x20042000; mov sp, r0; bl serve; .ltorg");
}
