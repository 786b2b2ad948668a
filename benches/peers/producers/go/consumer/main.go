// franz-go's consumer. It speaks the protocol that ../../src/bin/consumers/main.rs describes.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	topic       = "records"
	recordBytes = 100
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	must(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

func readAll(bootstrap []string, group string, partitions, left int) {
	options := []kgo.Opt{kgo.SeedBrokers(bootstrap...), kgo.ConsumeTopics(topic), kgo.DisableClientMetrics()}
	if group != "" {
		options = append(options, kgo.ConsumerGroup(group), kgo.AutoCommitInterval(100*time.Millisecond))
	}
	client, err := kgo.NewClient(options...)
	must(err)
	defer client.Close()
	nextOffsets := make([]int64, partitions)
	for left > 0 {
		fetches := client.PollFetches(context.Background())
		must(fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) {
			if record.Offset != nextOffsets[record.Partition] || len(record.Key)+len(record.Value) != recordBytes {
				log.Fatalf("unexpected: %v", record)
			}
			nextOffsets[record.Partition]++
			left--
		})
	}
}

func main() {
	debug.SetGCPercent(400)
	partitions, err := strconv.Atoi(os.Args[2])
	must(err)
	records, err := strconv.Atoi(os.Args[3])
	must(err)
	for orders := bufio.NewScanner(os.Stdin); orders.Scan(); {
		started := cpuSeconds()
		readAll(strings.Split(os.Args[1], ","), orders.Text(), partitions, records)
		fmt.Println(cpuSeconds() - started)
	}
}
