/* A page of x86-64 code, with each odd form of instruction, for test_x86_twin.c to make a module of.
 *
 * A sample is a function of (flags, struct outcome *, target). It fills the registers that stubs work in, the
 * red zone and the flags, does its thing, and stores them all. The page behind the code is its data. */
#ifndef WARPGUARD_TESTS_X86_SAMPLES_H
#define WARPGUARD_TESTS_X86_SAMPLES_H

#include <stdint.h>

struct outcome {
	uint64_t flags;
	uint64_t red_zone[15]; /* but for the word that a call overwrites */
	uint64_t registers[5]; /* rax, rcx, r10, r11, and r8, which a sample computes */
};

/* The offset of a label in the code. */
#define AT(label)                                                                                            \
	__extension__({                                                                                      \
		extern const uint8_t sample_##label[]; /* NOLINT(readability-redundant-declaration) */       \
		(uint32_t)((uintptr_t)sample_##label - (uintptr_t)sample_code);                              \
	})

extern const uint8_t sample_code[];
void sample_service(void);
void serve(void);

#define ASM(...) __asm__(".intel_syntax noprefix\n" #__VA_ARGS__ "\n.att_syntax\n")

/* clang-format off */
__asm__(".macro mark name\n .globl sample_\\name\n .hidden sample_\\name\n sample_\\name:\n .endm\n"
        ".macro sample name\n mark \\name\n call .Lprepare\n .endm\n"
        ".macro done\n jmp .Lfinish\n .endm\n"
        ".pushsection .rodata\n");

ASM(mark code; .set .Lslot, sample_code + 4096; .set .Lword, sample_code + 4104;
sample crowded; call rdx; call rdx; call rdx; nop; mark crowded_entry; done;
.Lprepare:
	mov eax, 16;
1:	mov rcx, rax; neg rcx; mov [rsp + rcx * 8], rcx; dec eax; jnz 1b;
	mov eax, 0xaaaa; mov ecx, 3; mov r10d, 0x1010; mov r11d, 0x1111; xor r8d, r8d;
	lea rsp, [rsp - 128]; push rdi; popfq; lea rsp, [rsp + 128];
	ret;
.Lfinish:
	lea rsp, [rsp - 128]; pushfq;
	mov [rsi + 128], rax; mov [rsi + 136], rcx; mov [rsi + 144], r10; mov [rsi + 152], r11;
	mov [rsi + 160], r8;
	mov rdi, rsi; mov rsi, rsp; mov ecx, 16; rep movsq;
	lea rsp, [rsp + 136]; push 0x202; popfq;
	mark last_return; ret;

mark leaf; endbr64; mov r8, [rsp]; mark leaf_return; ret;
mark hidden; mov r8, [rsp]; rep ret;
.Lpopper: mov r8, [rsp]; bnd ret 16;
.Ldiverter: mov [rsp], rdx; ret);

ASM(sample relative;
	mov dword ptr [rip + .Lword], 7; add word ptr [rip + .Lword], 0x100; lock xadd [rip + .Lword], ecx;
	cmp byte ptr [rip + .Lword], 10; pshufd xmm0, [rip + .Lslot], 2; movd eax, xmm0;
	lea r8, [rip + sample_leaf]; done;
sample branches;
	jc 1f; lea r8, [r8 + 1]; 1: bnd jo 1f; lea r8, [r8 + 2]; 1: .byte 0x3e; jz 1f; lea r8, [r8 + 4]; 1: done;
sample loops;
	1: lea r8, [r8 + 1]; loop 1b; jrcxz 1f; ud2; 1: bts rcx, 32; jecxz 1f; ud2; 1: done;
sample skipped_prefix; jc sample_unlocked; lock; mark unlocked; xadd [rip + .Lword], r8d; done;
sample direct; mark direct_call; call sample_leaf; mark direct_return; done;
sample prefixed; .byte 0x66, 0x66, 0x48; call sample_leaf; bnd call sample_hidden; done;
sample popped; lea rsp, [rsp - 144]; call .Lpopper; lea rsp, [rsp + 128]; done;
sample by_register; mov r11, rdx; mark register_call; notrack call r11; mark register_return; done;
sample by_stack; mov [rsp - 8], rdx; call [rsp - 8]; done;
sample by_index; lea r10, [rip + .Lslot - 8]; mov r11d, 1; mov [rip + .Lslot], rdx; call [r10 + r11 * 8]; done;
sample by_thread; call qword ptr fs:[rdx]; done;
sample by_import; mov [rip + .Lslot], rdx; mark import_call; call [rip + .Lslot]; done;
sample by_plt; mov [rip + .Lslot], rdx; call sample_plt; done;
sample diverted; call .Ldiverter; ud2;
sample stale; call sample_hidden; lea rcx, [rcx - 1]; jrcxz 1f; push r8; ret; 1: done;
mark plt; bnd jmp [rip + .Lslot];

sample switch; notrack jmp rdx; mark case; lea r8, [r8 + 1]; done;
mark other_family; lea r8, [r8 + 2]; done;
mark cold_part; lea r8, [r8 + 3]; done;
mark other_entry; lea r8, [r8 + 4]; done;
mark transaction; xbegin sample_case; mark end);

__asm__(".popsection\n");

ASM(.pushsection .text; mark service;
	pushfq; push rax; push rcx; push rdx; push rsi; push rdi; push r8; push r9; push r10; push r11; push rbp;
	mov rbp, rsp; and rsp, -16; push 0x202; popfq; call serve; mov rsp, rbp;
	pop rbp; pop r11; pop r10; pop r9; pop r8; pop rdi; pop rsi; pop rdx; pop rcx; pop rax; popfq; ret;
mark outside; mov r8, [rsp]; ret;
mark elsewhere; mov r8, [rsp]; ret;
.popsection);
/* clang-format on */

#endif
