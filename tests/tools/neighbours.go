// One goroutine sleeps in a call while another, on the same thread, calls a short function again and again.
package main

import (
	"fmt"
	"runtime"
	"time"
)

//go:noinline
func timedSleep() time.Duration {
	start := time.Now()
	time.Sleep(50 * time.Millisecond)
	return time.Since(start)
}

//go:noinline
func timedShort() {}

//go:noinline
func timedCaller() {
	for i := 0; i < 100; i++ {
		timedShort()
	}
	runtime.Gosched()
}

func main() {
	runtime.GOMAXPROCS(1)
	slept := make(chan time.Duration, 1)
	go func() { slept <- timedSleep() }()
	least := time.Hour
	for len(slept) == 0 {
		start := time.Now()
		timedCaller()
		if took := time.Since(start); took < least {
			least = took
		}
	}
	fmt.Println("truth", int64(least), int64(<-slept))
}
