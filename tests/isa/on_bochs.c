/* The guest on a bare processor under Bochs. A request arrives as the disk's contents. The guest then stops in the
 * debugger, which writes `reply` to a file. */
#include <stddef.h>

#include "amx_model.h"
#include "guest.h"

#define UNLOADED __attribute__((section(".messages,\"aw\",@nobits#")))

UNLOADED static int64_t request[MESSAGE_BYTES / 8];
UNLOADED struct {
    uint64_t fault, instruction, address; /* the exception's number plus 1, or 0 */
    char data[MESSAGE_BYTES];
} reply;

void *memcpy(void *to, const void *from, size_t bytes) {
    void *at = to;
    size_t words = bytes / 8;
    __asm__ volatile("rep movsq; mov %3, %2; rep movsb" : "+&D"(at), "+&S"(from), "+&c"(words) : "r"(bytes % 8) : "memory");
    return to;
}

void *memset(void *to, int byte, size_t bytes) {
    void *at = to;
    size_t words = bytes / 8;
    uint64_t word = (uint8_t)byte * UINT64_C(0x0101010101010101);
    __asm__ volatile("rep stosq; mov %3, %1; rep stosb" : "+&D"(at), "+&c"(words) : "a"(word), "r"(bytes % 8) : "memory");
    return to;
}

long sysconf(int name) { return 0; }
void __stack_chk_fail(void) { __builtin_trap(); }

static void stop(void) { __asm__ volatile("xchg %%bx, %%bx" ::: "memory"); }
static void put(uint16_t port, uint8_t byte) { __asm__ volatile("outb %0, %1" : : "a"(byte), "d"(port)); }

/* ATA's READ SECTORS, by polling. */
static void read_sectors(int64_t *memory, int64_t first, int64_t end) {
    for (int64_t sector = first; sector < end; sector++) {
        if ((sector - first) % 256 == 0) {
            put(0x1f2, end - sector < 256 ? end - sector : 0);
            put(0x1f3, sector), put(0x1f4, sector >> 8), put(0x1f5, sector >> 16), put(0x1f6, 0xe0), put(0x1f7, 0x20);
        }
        for (uint8_t status = 0x80; (status & 0x88) != 0x08;) __asm__ volatile("inb %1, %0" : "=a"(status) : "d"((uint16_t)0x1f7));
        int64_t *to = memory + sector * 64, count = 128;
        __asm__ volatile("rep insl" : "+D"(to), "+c"(count) : "d"(0x1f0) : "memory");
    }
}

/* What the entry code below and the processor have pushed. */
typedef struct {
    uint64_t registers[16], number, error, instruction, code_segment, flags, stack;
} frame;

_Alignas(64) char vector_state[4096];

void handle_exception(frame *saved) {
    saved->registers[4] = saved->stack;
    int length = saved->number == 6 ? execute_amx((const uint8_t *)saved->instruction, saved->registers) : 0;
    saved->instruction += length;
    if (length) return;
    reply.fault = saved->number + 1, reply.instruction = saved->instruction;
    __asm__("mov %%cr2, %0" : "=r"(reply.address));
    for (;;) stop();
}

void on_exception_0(void), on_exception_6(void), on_exception_13(void), on_exception_14(void);
__asm__(".irp n, 0, 6, 13, 14\n on_exception_\\n: .if \\n < 8\n push $0\n .endif\n push $\\n\n jmp 1f\n .endr\n"
        "1: .irp r, r15, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rbp, rax, rbx, rdx, rcx, rax\n push %\\r\n .endr\n"
        "mov $0xe7, %eax; xor %edx, %edx; xsave vector_state\n"
        "mov %rsp, %rdi; sub $8, %rsp; call handle_exception; add $8, %rsp\n"
        "mov $0xe7, %eax; xor %edx, %edx; xrstor vector_state\n"
        ".irp r, rax, rcx, rdx, rbx, rbp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15\n pop %\\r\n .endr\n"
        "add $16, %rsp; iretq");

/* Exceptions get a stack of their own, because compiled code keeps data below the stack pointer. */
static void catch_exceptions(void) {
    static uint32_t task_state[26] = {[9] = 0x20000};
    static uint64_t segments[4] = {0, 0x00209b0000000000}, gates[15][2];
    void (*const handlers[15])(void) = {on_exception_0, [6] = on_exception_6, [13] = on_exception_13, on_exception_14};
    segments[2] = UINT64_C(0x89) << 40 | ((uint64_t)task_state & 0xffffff) << 16 | (uint64_t)task_state >> 24 << 56 | 103;
    for (int i = 0; i < 15; i++) {
        uint64_t at = (uint64_t)handlers[i];
        gates[i][0] = at >> 16 << 48 | UINT64_C(0x8e01) << 32 | 8 << 16 | (at & 0xffff);
    }
    struct __attribute__((packed)) {
        uint16_t limit;
        void *base;
    } global = {sizeof segments - 1, segments}, interrupts = {sizeof gates - 1, gates};
    __asm__ volatile("lgdt %0; lidt %1; ltr %w2; mov %w3, %%ss" : : "m"(global), "m"(interrupts), "r"(16), "r"(0) : "memory");
}

/* Bochs can load only a small file into memory, so the whole image follows from the disk. */
__attribute__((section(".start"))) void start(void) {
    extern char image_end[];
    read_sectors((int64_t *)start, 0, (image_end - (char *)start + 511) / 512);
    volatile uint64_t *pages = (uint64_t *)0x3000;
    for (uint64_t at = 0; at < SLOT_COUNT * SLOT_STRIDE; at += 2 << 20)
        if (at % SLOT_STRIDE < SLOT_BYTES) pages[(SLOTS_AT + at) >> 21] = (SLOTS_AT + at) | 0x83;
    catch_exceptions();
    reply.fault = 0;
    for (;;) {
        stop();
        read_sectors(request, 0, 1);
        read_sectors(request, 1, (request[0] + 511) / 512);
        serve((char *)request, reply.data);
    }
}
