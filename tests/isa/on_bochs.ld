/* A flat image for rom.S to call. */
ENTRY(start)
SECTIONS {
    . = 0x100000;
    .text : { *(.start) *on_bochs.o(.text*) *(.text*) }
    .data : { *(.rodata*) *(.data*) *(.got*) *(.bss*) }
    image_end = .;
    .messages (NOLOAD) : { *(.messages) }
    /DISCARD/ : { *(.eh_frame*) *(.note*) }
}
