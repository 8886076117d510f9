// Goroutines that take turns inside a call.
package main

import "runtime"

//go:noinline
func yield() {
	runtime.Gosched()
}

func main() {
	done := make(chan bool)
	for i := 0; i < 4; i++ {
		go func() {
			yield()
			done <- true
		}()
	}
	for i := 0; i < 4; i++ {
		<-done
	}
}
