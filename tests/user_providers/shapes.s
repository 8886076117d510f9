# Functions whose probes could go wrong by moving. shapes.c calls each with a number and a pointer, which may be null.
	.intel_syntax noprefix
	.text
	.macro function name
	.p2align 4
	.globl \name
	.type \name, @function
\name:
	.cfi_startproc
	.endm
	.macro end name
	.cfi_endproc
	.size \name, . - \name
	.endm

function shuffles
	mov rdx, rsi
	mov rsi, rdi
	mov edi, 1
	test rsi, rsi
	je 1f
	lea rax, [rsi + rdi]
	ret
1:	mov eax, -1
	ret
end shuffles

function loses_argument
	mov edi, edi
	test edi, edi
	jne 1f
1:	lea rax, [rdi + 1]
	ret
end loses_argument

function loops_to_start
	dec rdi
	jns loops_to_start
	mov rax, rdi
	ret
end loops_to_start

function loops_near_start
	xor eax, eax
1:	add rax, 2
	dec rdi
	jns 1b
	ret
end loops_near_start

function jumps_in_near
	mov eax, 1
	jmp .Lshared_start
end jumps_in_near

function is_jumped_into_near
	mov eax, 2
.Lshared_start:
	test rdi, rdi
	jne 1f
1:	ret
end is_jumped_into_near

function is_jumped_into_far
	mov eax, 3
.Lfar_start:
	test rdi, rdi
	jne 1f
1:	add rax, 1
.Lfar_end:
	add rax, 2
	ret
end is_jumped_into_far

	.fill 256, 1, 0xcc

function jumps_in_far
	mov eax, 4
	test rdi, rdi
	jne .Lfar_start
	jmp .Lfar_end
end jumps_in_far

function switches_to_start
	mov ecx, 2
.Lagain:
	dec ecx
	js 1f
	lea rdx, [rip + .Ltable]
	jmp [rdx + rcx * 8]
1:	mov rax, rdi
.Lout:	ret
end switches_to_start

function loads_first
	mov rax, [rsi]
	test rax, rax
	jne 1f
1:	ret
end loads_first

function stores_last
	test rdi, rdi
	jne 1f
1:	mov [rsi], rdi
	mov rax, rsi
	ret
end stores_last

function fills_global
	test rdi, rdi
	jne 1f
1:	mov [rip + filled], rdi
	lea rax, [rip + filled]
	ret
end fills_global

function leaves
	push rbp
	.cfi_def_cfa_offset 16
	.cfi_offset rbp, -16
	mov rbp, rsp
	.cfi_def_cfa_register rbp
	sub rsp, 32
	mov [rbp - 8], rdi
	test rdi, rdi
	je 1f
	mov dword ptr [rbp - 8], -7
1:	movsxd rax, dword ptr [rbp - 8]
	leave
	.cfi_def_cfa rsp, 8
	ret
end leaves

function calls_on_one_way
	sub rsp, 8
	.cfi_def_cfa_offset 16
	xor eax, eax
	test rdi, rdi
	je 1f
	call shuffles
	add rax, 5
1:	add rsp, 8
	.cfi_def_cfa_offset 8
	ret
end calls_on_one_way

function pushes_late
	endbr64
	push rbx
	.cfi_def_cfa_offset 16
	pop rbx
	.cfi_def_cfa_offset 8
	ret
end pushes_late

	# lld pads so.
	int3
	.p2align 4, 0xcc
function follows_breakpoints
	push rbx
	.cfi_def_cfa_offset 16
	pop rbx
	.cfi_def_cfa_offset 8
	ret
end follows_breakpoints

function has_no_jump
	lea rax, [rdi + rdi * 2 + 1]
	ret
end has_no_jump

	.section .data.rel.ro, "aw"
.Ltable:
	.quad .Lout, .Lagain
	.data
	.globl functions
functions:
	.quad shuffles, loses_argument, loops_to_start, loops_near_start, jumps_in_near, is_jumped_into_near
	.quad is_jumped_into_far, jumps_in_far, switches_to_start, loads_first, stores_last, fills_global, leaves
	.quad calls_on_one_way, pushes_late, has_no_jump, 0
filled:	.quad 0
	.section .note.GNU-stack, "", @progbits
