// The franz-go contender. It speaks the protocol that ../src/process.rs describes.
package main

import (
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
)

type input struct {
	topic string
	key   [16]byte
	value [84]byte
}

var (
	inputs [keyCount]input
	ctx    = context.Background()
	codecs = map[string]kgo.CompressionCodec{
		"none":   kgo.NoCompression(),
		"gzip":   kgo.GzipCompression().WithLevel(6),
		"snappy": kgo.SnappyCompression(),
		"lz4":    kgo.Lz4Compression(),
		// The library's SpeedDefault, which stands for zstd's level 3.
		"zstd": kgo.ZstdCompression().WithLevel(2),
	}
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func integer(text string) int {
	value, err := strconv.Atoi(text)
	must(err)
	return value
}

func makeInputs(topicCount int) {
	topics := make([]string, topicCount)
	for i := range topics {
		topics[i] = fmt.Sprintf("records-%d", i)
	}
	for i := range inputs {
		mixed := uint64(i) * 0x9e3779b97f4a7c15
		json := fmt.Sprintf(`{"user":%d,"event":"page_view","path":"/shop/item/%d","ms":%d}`, mixed%999983, mixed>>50, mixed%977)
		inputs[i].topic = topics[i%topicCount]
		copy(inputs[i].key[:], fmt.Sprintf("%016d", i))
		copy(inputs[i].value[:], fmt.Sprintf("%-84s", json))
	}
}

func record(index int) kgo.Record {
	input := &inputs[index%keyCount]
	return kgo.Record{Topic: input.topic, Key: input.key[:], Value: input.value[:]}
}

// A sender produces the input at an index, as the record with a number.
type sender func(index, number int)

// dropping only counts the results, with one promise for all. Promises are called one at a time.
func dropping(client *kgo.Client, delivered *int) sender {
	pool := sync.Pool{New: func() any { return new(kgo.Record) }}
	done := func(ended *kgo.Record, err error) {
		must(err)
		*delivered++
		pool.Put(ended)
	}
	return func(index, _ int) {
		pooled := pool.Get().(*kgo.Record)
		*pooled = record(index)
		client.Produce(ctx, pooled, done)
	}
}

// hearing tells hear each record's number. A record's closure is pooled with it, so nothing is allocated.
func hearing(client *kgo.Client, hear func(number int)) sender {
	type numbered struct {
		record kgo.Record
		number int
		done   func(*kgo.Record, error)
	}
	var pool sync.Pool
	pool.New = func() any {
		pooled := new(numbered)
		pooled.done = func(_ *kgo.Record, err error) {
			must(err)
			hear(pooled.number)
			pool.Put(pooled)
		}
		return pooled
	}
	return func(index, number int) {
		pooled := pool.Get().(*numbered)
		pooled.record = record(index)
		pooled.number = number
		client.Produce(ctx, &pooled.record, pooled.done)
	}
}

// saturate sends whole laps until a deadline, and gives how many records that was. They are numbered from 1.
func saturate(client *kgo.Client, send sender, threads int, until time.Time) int {
	var laps atomic.Int64
	var senders sync.WaitGroup
	for thread := range threads {
		senders.Go(func() {
			firstIndex := thread * keyCount / threads
			for laps.Load() == 0 || time.Now().Before(until) {
				firstNumber := int(laps.Add(1)-1)*keyCount + 1
				for i := range keyCount {
					// A Produce that blocks starts a goroutine, so it is cheaper to wait just short of the limit.
					for i%512 == 0 && client.BufferedProduceBytes() > bufferBytes-(128<<10) {
						time.Sleep(5 * time.Millisecond)
					}
					send(firstIndex+i, firstNumber+i)
				}
			}
		})
	}
	senders.Wait()
	must(client.Flush(ctx))
	return int(laps.Load()) * keyCount
}

// pace gives the sorted latencies. They run from when a record was due.
func pace(client *kgo.Client, millis, perMilli int) []time.Duration {
	count := millis * perMilli
	latencies := make([]time.Duration, 0, count)
	var pending sync.WaitGroup
	pending.Add(count)
	start := time.Now()
	due := func(milli int) time.Time { return start.Add(time.Duration(milli) * time.Millisecond) }
	send := hearing(client, func(number int) {
		latencies = append(latencies, time.Since(due((number-1)/perMilli)))
		pending.Done()
	})
	for milli := range millis {
		// time.Sleep can be a millisecond late, which would count as latency. After a signal, it goes on.
		for wait := time.Until(due(milli)); wait > 0; wait = time.Until(due(milli)) {
			pause := syscall.NsecToTimespec(int64(wait))
			_ = syscall.Nanosleep(&pause, nil)
		}
		for i := range perMilli {
			index := milli*perMilli + i
			send(index, index+1)
		}
	}
	pending.Wait()
	slices.Sort(latencies)
	return latencies
}

func main() {
	// Memory is traded for fewer collections, as for Java.
	debug.SetGCPercent(800)
	makeInputs(integer(os.Args[2]))
	hearsEach := os.Args[4] == "each"
	threads := integer(os.Args[5])
	codec, isKnown := codecs[os.Args[6]]
	if !isKnown {
		log.Fatalf("unknown codec %q", os.Args[6])
	}
	linger := time.Duration(integer(os.Args[7])) * time.Millisecond
	// Idempotence is the default, and brings five requests in flight.
	client, err := kgo.NewClient(
		kgo.SeedBrokers(strings.Split(os.Args[1], ",")...),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.ProducerBatchMaxBytes(16384),
		kgo.ProducerLinger(linger),
		kgo.MaxBufferedBytes(bufferBytes),
		kgo.MaxBufferedRecords(math.MaxInt32),
		kgo.ProducerBatchCompression(codec),
		kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)),
		kgo.DisableClientMetrics(),
	)
	must(err)
	defer client.Close()

	// The count of the results, or the sum of their numbers.
	var tally int
	send := dropping(client, &tally)
	if hearsEach {
		send = hearing(client, func(number int) { tally += number })
	}

	fmt.Println(os.Getpid())
	for {
		var millis, perMilli int
		if _, err := fmt.Scanln(&millis, &perMilli); err != nil {
			return
		}
		if perMilli > 0 {
			latencies := pace(client, millis, perMilli)
			count := len(latencies)
			fmt.Println(count, latencies[count/2].Nanoseconds(), latencies[count*99/100].Nanoseconds())
			continue
		}
		tally = 0
		sent := saturate(client, send, threads, time.Now().Add(time.Duration(millis)*time.Millisecond))
		expected := sent
		if hearsEach {
			expected = sent * (sent + 1) / 2
		}
		if tally != expected {
			log.Fatalf("the results of %d records add up to %d, not %d", sent, tally, expected)
		}
		fmt.Println(sent, 0, 0)
	}
}
