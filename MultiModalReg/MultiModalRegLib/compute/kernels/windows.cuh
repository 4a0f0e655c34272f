// The little of a C runtime that a Windows DLL cannot do without.
#ifdef _WIN32

extern "C" {
int _fltused;
int _DllMainCRTStartup(void*, uint, void*) { return 1; }
}

#ifdef __aarch64__

// Volatile, or the compiler would turn each loop into a call of the function itself.
extern "C" {
void* memset(void* to, int value, decltype(sizeof 0) count) {
    for (volatile char* at = (char*)to; count--;) *at++ = value;
    return to;
}

void* memcpy(void* to, const void* from, decltype(sizeof 0) count) {
    const char* next = (const char*)from;
    for (volatile char* at = (char*)to; count--;) *at++ = *next++;
    return to;
}
}

// Windows commits a stack page by page, so a frame of 16 * x15 bytes is touched from the top down before use.
asm(R"(
    .text
    .p2align 2
    .globl __chkstk
__chkstk:
    mov x17, sp
    sub x16, x17, x15, lsl #4
1:  sub x17, x17, #4096
    cmp x17, x16
    csel x17, x17, x16, hi
    ldr xzr, [x17]
    b.hi 1b
    ret
)");

#else

extern "C" {
void* memset(void* to, int value, decltype(sizeof 0) count) {
    void* at = to;
    asm volatile("rep stosb" : "+D"(at), "+c"(count) : "a"(value) : "memory");
    return to;
}

void* memcpy(void* to, const void* from, decltype(sizeof 0) count) {
    void* at = to;
    asm volatile("rep movsb" : "+D"(at), "+S"(from), "+c"(count) : : "memory");
    return to;
}
}

// As above, for a frame of rax bytes.
asm(R"(
    .text
    .globl ___chkstk_ms
___chkstk_ms:
    push %rcx
    push %rax
    lea 24(%rsp), %rcx
1:  cmp $4096, %rax
    jb 2f
    sub $4096, %rcx
    test %rcx, (%rcx)
    sub $4096, %rax
    jmp 1b
2:  sub %rax, %rcx
    test %rcx, (%rcx)
    pop %rax
    pop %rcx
    ret
)");

#endif
#endif
