// Command kernel runs a notebook's cells as gophernotes does: in its interpreter, in a program that links its
// transport. It prints each cell's value. Run it in the notebook's folder.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/cosmos72/gomacro/fast"
	_ "github.com/go-zeromq/zmq4"
)

func main() {
	text, err := os.ReadFile(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	var notebook struct {
		Cells []struct {
			Type   string `json:"cell_type"`
			Source []string
		}
	}
	if err := json.Unmarshal(text, &notebook); err != nil {
		log.Fatal(err)
	}
	interpreter := fast.New()
	for _, cell := range notebook.Cells {
		if cell.Type != "code" {
			continue
		}
		values, _ := interpreter.Eval(strings.Join(cell.Source, "")) // an error is a panic
		for _, value := range values {
			show(value.Interface())
		}
	}
}

func show(value any) {
	switch v := value.(type) {
	case interface{ HTML() string }:
		fmt.Println("[shown inline]", len(v.HTML()), "bytes of HTML")
	case interface{ SVG() string }:
		fmt.Println("[shown inline]", len(v.SVG()), "bytes of SVG")
	default:
		fmt.Println(value)
	}
}
