/* Everything in RAM as one loaded section, so there is nothing to copy or clear at start. */
ENTRY(_start)
MEMORY { RAM : ORIGIN = 0x20000000, LENGTH = 256K }
SECTIONS {
    .program : { KEEP(*(.entry)) *(.text*) *(.rodata*) *(.data*) *(.bss*) } > RAM
    /DISCARD/ : { *(.ARM.exidx*) }
}
