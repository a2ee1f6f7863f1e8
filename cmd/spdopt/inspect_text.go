package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

func (in *inspection) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, strings.Join(in.lines(), "\n"))
	_ = table.Flush()
	return text.String()
}

// lines gives a name and a value, parted by a tab, for each thing known.
func (in *inspection) lines() []string {
	lines := []string{"format\t" + in.Format}
	if in.Kind != "" {
		lines = append(lines, fmt.Sprintf("kind\t%s, format version %d", printable(in.Kind), in.Version))
		lines = append(lines, settingLines(in.Settings)...)
	}
	for _, f := range in.facts() {
		lines = append(lines, f.name+"\t"+f.value)
	}

	for _, member := range in.Arrays {
		var facts []string
		for _, f := range member.facts() {
			facts = append(facts, f.name+" "+f.value)
		}
		lines = append(lines, "array "+printable(member.Name)+"\t"+strings.Join(facts, "; "))
	}
	return lines
}

type fact struct{ name, value string }

func (in *inspection) facts() (facts []fact) {
	add := func(known bool, name, value string) {
		if known {
			facts = append(facts, fact{name, value})
		}
	}
	symmetry := "symmetric"
	if strings.HasPrefix(in.Type, "complex") {
		symmetry = "Hermitian"
	}
	var classes []string
	for _, class := range in.Classes {
		classes = append(classes, fmt.Sprintf("%s (%d)", class.Label, class.Count))
	}

	add(in.Type != "", "type", in.Type)
	add(in.Shape != nil, "shape", joinNumbers(in.Shape, "%d", " x "))
	add(in.Columns != nil, "columns", someOf(in.Columns))
	add(in.Range != nil, "values", joinNumbers(in.Range, "%.6g", " to "))
	add(in.NonFinite > 0, "not finite", strconv.Itoa(in.NonFinite))
	add(in.SPD != nil && *in.SPD, "matrices", symmetry+" positive definite")
	add(classes != nil, "classes", someOf(classes))
	add(in.Problem != "", "remark", printable(in.Problem))
	return facts
}

func joinNumbers[T int | float64](numbers []T, format, separator string) string {
	texts := make([]string, len(numbers))
	for i, v := range numbers {
		texts[i] = fmt.Sprintf(format, v)
	}
	return strings.Join(texts, separator)
}

func settingLines(settings json.RawMessage) (lines []string) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(settings, &fields) != nil {
		fields = map[string]json.RawMessage{"settings": settings}
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		var value bytes.Buffer
		_ = json.Compact(&value, fields[name])
		text := fmt.Sprintf("%.200s", value.String())
		if len(text) < value.Len() {
			text += "... (--json shows all)"
		}
		lines = append(lines, printable(name)+"\t"+printable(text))
	}
	return lines
}

func someOf(items []string) string {
	const shown = 20
	text := printable(strings.Join(items[:min(len(items), shown)], ", "))
	if len(items) > shown {
		text += fmt.Sprintf(" and %d more", len(items)-shown)
	}
	return text
}

// printable keeps a file's text from driving the terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, func(c rune) bool { return !strconv.IsGraphic(c) }) {
		return strconv.QuoteToGraphic(text)
	}
	return text
}
