// Command host stands in for the gophernotes kernel: it opens a plugin and shows the values of its cells.
package main

import (
	"fmt"
	"log"
	"os"
	"plugin"

	_ "github.com/go-zeromq/zmq4"
)

func main() {
	cells, err := plugin.Open(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	notebook, err := cells.Lookup(os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	notebook.(func(func(any)))(func(value any) {
		switch v := value.(type) {
		case interface{ HTML() string }:
			fmt.Println("[shown inline]", len(v.HTML()), "bytes of HTML")
		case interface{ SVG() string }:
			fmt.Println("[shown inline]", len(v.SVG()), "bytes of SVG")
		default:
			fmt.Println(value)
		}
	})
}
