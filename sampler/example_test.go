package sampler_test

import (
	"fmt"
	"io"
	"log"
	"runtime"

	"github.com/otelstatsgo/otelstats-go/sampler"
)

func ExampleBuffer() {
	buffer, err := sampler.NewBuffer(sampler.Config{Name: "myvm", Threads: 4, Size: 8})
	if err != nil {
		log.Fatal(err)
	}
	defer buffer.Close()

	for range 3 { // on the VM's thread 0, at each tick
		buffer.Thread(0).Write([]uintptr{0x30, 0x20, 0x10})
	}

	profile := sampler.Profile{Delay: buffer.Config().Delay}
	buffer.Drain(profile.Add) // from any goroutine, while the threads go on
	if _, err := profile.WriteTo(io.Discard); err != nil {
		fmt.Println(err)
	}
	stats := buffer.Stats()
	fmt.Println(stats.Stored, "stored,", stats.Dropped, "dropped")
	// Output: 2 stored, 1 dropped
}

func ExampleRetained() {
	type session struct{ Token [32]byte }
	var forgotten []*session

	survivors := sampler.Retained(sampler.TracerConfig{}, func(tracer *sampler.Tracer[session]) {
		for i := range 100 {
			s := new(session)
			tracer.Track(s, 0)
			if i%10 == 0 {
				forgotten = append(forgotten, s)
			}
		}
	})
	fmt.Println(survivors.Live[0].Objects, "objects,", survivors.Live[0].Bytes, "bytes")
	runtime.KeepAlive(forgotten)
	// Output: 10 objects, 320 bytes
}
