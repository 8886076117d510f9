"""Assembly for shapes.c: functions of random instructions around a branch."""
import random

NAMES = [names.split() for names in ("rax eax ax al", "rcx ecx cx cl", "rdx edx dx dl", "rsi esi si sil",
                                     "rdi edi di dil", "r8 r8d r8w r8b", "r9 r9d r9w r9b")]
FORMS = """
mov {a[0]}, {b[0]}|mov {a[0]}, {b[0]}|mov {a[1]}, {b[1]}|mov {a[2]}, {b[2]}|mov {a[3]}, {b[3]}|mov {a[0]}, {n}
mov {a[1]}, {n}|movzx {a[1]}, {b[3]}|movzx {a[1]}, {b[2]}|movzx eax, ch|movsx {a[1]}, {b[3]}|movsx {a[0]}, {b[2]}
movsxd {a[0]}, {b[1]}|cdqe|add {a[0]}, {n}|add {a[1]}, {n}|sub {a[0]}, {n}|sub {a[1]}, {n}|add {a[0]}, {b[0]}
add {a[1]}, {b[1]}|sub {a[0]}, {b[0]}|inc {a[0]}|dec {a[1]}|neg {a[0]}|xor {a[1]}, {a[1]}|xor {a[0]}, {b[0]}
xchg {a[0]}, {b[0]}|cmove {a[0]}, {b[0]}|sete {a[3]}|lea {a[0]}, [{b[0]} + {n}]
lea {a[1]}, [{b[0]} + {c[0]} * 4 + {n}]|lea {a[0]}, [{c[0]} * 8]|lea {a[0]}, [{b[1]} + 1]
lea {a[0]}, [rip + variable]|lea {a[0]}, [rsp + 8]|mov {a[0]}, [rip + variable]|mov [rip + variable], {a[0]}
imul {a[0]}, {b[0]}|mov [rsp + {slot}], {a[0]}|mov {a[0]}, [rsp + {slot}]|movsx {a[1]}, byte ptr [rsp + {slot}]
add {a[0]}, [rsp + {slot}]
""".strip().replace("\n", "|").split("|")
CONDITIONS = "o no b ae e ne be a s ns p np l ge le g".split()


def some_instructions(chance, first=None):
    def one(target):
        a, b, c = chance.choices(NAMES, k=3)
        return chance.choice(FORMS).format(a=target or a, b=b, c=c, n=chance.choice([1, -1, 127, -200, 0x7fffffff]),
                                           slot=chance.choice([0, 8, 16]))
    return [one(first if chance.random() < 0.6 else None) for _ in range(chance.randrange(4))]


def assembly(count, seed):
    chance = random.Random(seed)
    text = [".intel_syntax noprefix", ".text"]
    for number in range(count):
        name, result = f"random_{number}", NAMES[0]
        text += [".p2align 4", f".globl {name}", f".type {name}, @function", f"{name}: .cfi_startproc",
                 "sub rsp, 24", ".cfi_def_cfa_offset 32", *some_instructions(chance), "cmp edi, 1",
                 f"j{chance.choice(CONDITIONS)} 1f", *some_instructions(chance, result), "1:",
                 *some_instructions(chance, result), "add rsp, 24", ".cfi_def_cfa_offset 8", "ret", ".cfi_endproc",
                 f".size {name}, . - {name}"]
    text += [".data", ".globl functions", "functions:", *(f".quad random_{number}" for number in range(count)),
             ".quad 0", "variable: .quad 3", '.section .note.GNU-stack, "", @progbits', ""]
    return "\n".join(text)
