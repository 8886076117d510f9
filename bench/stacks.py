"""What a user stack costs, against bpftrace."""
from system_calls import added_to_write


def stack() -> None:
    """The cost of a count by a stack of 32 frames. Only bpftrace's program has frame pointers."""
    added_to_write("@[ustack(100)] = count(): added to write(2)", "ustack(100)", "ustack(100)", 1,
                   r"\n\n(?:.*`.*\n){31}.*`_start.*\n +(\d+)", r"\]: (\d{4,})")
