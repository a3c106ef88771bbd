// Spends its time in main -> middle -> leaf. leaf has a frame, since it makes a call.
package main

import "runtime"

var sink int

//go:noinline
func leaf() {
	for i := 0; i < 1000000; i++ {
		sink += i
	}
	runtime.Gosched()
}

//go:noinline
func middle() {
	for round := 0; round < 200; round++ {
		leaf()
	}
}

func main() {
	middle()
}
