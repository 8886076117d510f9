// Works in C, in Go that C has called, in C below that, and on the system stack.
package main

// void c_work(void);
// void c_calls_back(void);
import "C"

import "runtime"

//go:noinline
//export calledBack
func calledBack() {
	C.c_work()
}

//go:noinline
func onSystemStack() {
	buffer := make([]byte, 1<<16)
	for i := 0; i < 10000; i++ {
		runtime.Stack(buffer, false)
	}
}

func main() {
	C.c_work()
	C.c_calls_back()
	onSystemStack()
}
