// The franz-go contender. It speaks the protocol that ../src/process.rs describes.
package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"math"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	keyCount    = 1 << 14
	bufferBytes = 32 << 20
	linger      = 5 * time.Millisecond
)

var (
	keys  [keyCount][16]byte
	value = bytes.Repeat([]byte("v"), 84)
	ctx   = context.Background()
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func saturate(client *kgo.Client, threads int, until time.Time) int64 {
	var delivered atomic.Int64
	records := sync.Pool{New: func() any { return new(kgo.Record) }}
	done := func(record *kgo.Record, err error) {
		must(err)
		delivered.Add(1)
		records.Put(record)
	}
	var senders sync.WaitGroup
	for thread := range threads {
		senders.Go(func() {
			first := thread * keyCount / threads
			for isFirst := true; isFirst || time.Now().Before(until); isFirst = false {
				for i := range keyCount {
					// A Produce that blocks starts a goroutine, so it is cheaper to wait just short of the limit.
					for i%512 == 0 && client.BufferedProduceBytes() > bufferBytes-(128<<10) {
						time.Sleep(linger)
					}
					record := records.Get().(*kgo.Record)
					*record = kgo.Record{Key: keys[(first+i)%keyCount][:], Value: value}
					client.Produce(ctx, record, done)
				}
			}
		})
	}
	senders.Wait()
	must(client.Flush(ctx))
	return delivered.Load()
}

func pace(client *kgo.Client, millis, perMilli int) (int, time.Duration) {
	count := millis * perMilli
	// Promises are called one at a time.
	latencies := make([]time.Duration, 0, count)
	var pending sync.WaitGroup
	pending.Add(count)
	start := time.Now()
	for milli := range millis {
		due := start.Add(time.Duration(milli) * time.Millisecond)
		// time.Sleep can be a millisecond late, which would count as latency. After a signal, it goes on.
		for wait := time.Until(due); wait > 0; wait = time.Until(due) {
			pause := syscall.NsecToTimespec(int64(wait))
			_ = syscall.Nanosleep(&pause, nil)
		}
		done := func(_ *kgo.Record, err error) {
			must(err)
			latencies = append(latencies, time.Since(due))
			pending.Done()
		}
		for i := range perMilli {
			client.Produce(ctx, &kgo.Record{Key: keys[(milli*perMilli+i)%keyCount][:], Value: value}, done)
		}
	}
	pending.Wait()
	slices.Sort(latencies)
	return len(latencies), latencies[count*99/100]
}

func main() {
	// Memory is traded for fewer collections, as for Java.
	debug.SetGCPercent(800)
	for i := range keys {
		copy(keys[i][:], fmt.Sprintf("%016d", i))
	}
	threads, err := strconv.Atoi(os.Args[3])
	must(err)
	// Idempotence is the default, and brings five requests in flight.
	client, err := kgo.NewClient(
		kgo.SeedBrokers(strings.Split(os.Args[1], ",")...),
		kgo.DefaultProduceTopic(os.Args[2]),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.ProducerBatchMaxBytes(16384),
		kgo.ProducerLinger(linger),
		kgo.MaxBufferedBytes(bufferBytes),
		kgo.MaxBufferedRecords(math.MaxInt32),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)),
		kgo.DisableClientMetrics(),
	)
	must(err)
	defer client.Close()

	fmt.Println(os.Getpid())
	for {
		var millis, perMilli int
		if _, err := fmt.Scanln(&millis, &perMilli); err != nil {
			return
		}
		if perMilli == 0 {
			fmt.Println(saturate(client, threads, time.Now().Add(time.Duration(millis)*time.Millisecond)), 0)
		} else {
			delivered, p99 := pace(client, millis, perMilli)
			fmt.Println(delivered, p99.Nanoseconds())
		}
	}
}
