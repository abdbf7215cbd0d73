/* Tables among the code. Each is chosen to read as instructions too. */
#ifdef __x86_64__
#define TABLE(name) name: .byte 0x01, 0xc8, 0x31, 0xd1, 0x29, 0xca, 0x01, 0xc8; .size name, 8
#define POINT(name) lea name(%rip), %rax
#define READ_THROUGH mov (%rax), %edx
#define READ(name) mov name(%rip), %rdx
#define CALL call
#define JUMP jmp
#else
#define TABLE(name) name: .long 0x8b010000, 0x8b020021; .size name, 8
#define POINT(name) adr x0, name
#define READ_THROUGH ldr w1, [x0]
#define READ(name) ldr x1, name
#define CALL bl
#define JUMP b
#endif

	.text
	.globl main
	.type main, %function
main:
	.cfi_startproc
	POINT(table_between)
	POINT(table_before_dead_code)
	READ_THROUGH
	POINT(table_inside)
	POINT(table_jumped_over)
	POINT(taken_uncharted)
	POINT(taken_inside)
	POINT(relative)
	READ(table_of_literals)
	CALL code_uncharted
#ifdef __x86_64__
	je code_past_prefix
	lock
code_past_prefix:
	incl (%rdi)
#endif
	JUMP 1f
TABLE(table_jumped_over)
1:	ret
TABLE(table_of_literals)
	.cfi_endproc

code_with_table:
	.cfi_startproc
	ret
TABLE(table_inside)
	.cfi_endproc

TABLE(table_between)

code_with_two_entries:
	.cfi_startproc
	ret
taken_inside:
	ret
	.cfi_endproc

TABLE(table_before_dead_code)
	ret

taken_by_offset:
	.cfi_startproc
	ret
	.cfi_endproc

code_uncharted:
	CALL code_with_table
	ret
taken_uncharted:
	CALL code_with_two_entries
	ret

taken_by_own_offset:
	.cfi_startproc
	ret
	.cfi_endproc

#ifdef RELOCATED
	.quad main
#endif

	.section .rodata
	.balign 4
relative:
	.long taken_by_offset - relative, 0
	.long taken_by_own_offset - .

	.section .note.GNU-stack, "", %progbits
