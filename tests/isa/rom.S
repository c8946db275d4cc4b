/* A 64 KiB ROM for Bochs: from reset to 64-bit code at 1 MiB, with the first 64 MiB mapped in 2 MiB pages. */
#define LINEAR(label) (0xf0000 + label - rom)
    .code16
rom:
    in $0x92, %al               /* address line 20 */
    or $2, %al
    out %al, $0x92
    movl $0x2003, 0x1000        /* the page tables; on_bochs.c extends the one at 0x3000 */
    movl $0x3003, 0x2000
    mov $0x83, %eax
    mov $0x3000, %di
1:  mov %eax, (%di)
    add $0x200000, %eax
    add $8, %di
    cmp $0x3100, %di
    jne 1b
    mov $0x1000, %eax
    mov %eax, %cr3
    mov $0x40620, %eax          /* PAE, SSE and XSAVE */
    mov %eax, %cr4
    mov $0xc0000080, %ecx       /* EFER.LME */
    rdmsr
    or $0x100, %eax
    wrmsr
    lgdtl %cs:(descriptors - rom)
    mov $0x80000033, %eax
    mov %eax, %cr0
    ljmpl $8, $LINEAR(long_mode)

    .code64
long_mode:
    mov $0xd, %eax              /* let every vector register that exists be used */
    xor %ecx, %ecx
    cpuid
    and $0xe7, %eax
    xor %ecx, %ecx
    xor %edx, %edx
    xsetbv
    mov $0x90000, %esp
    mov $0x100000, %eax
    call *%rax

segments:
    .quad 0, 0x00209b0000000000
descriptors:
    .word 15
    .long LINEAR(segments)

    .code16
    .org 0xfff0
    ljmp $0xf000, $0
    .org 0x10000
