// The little of a C runtime that a Windows DLL cannot do without.
#ifdef _WIN32

extern "C" {
int _fltused;
int _DllMainCRTStartup(void*, uint, void*) { return 1; }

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

// Windows commits a stack page by page, so a frame of rax bytes is touched from the top down before use.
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
