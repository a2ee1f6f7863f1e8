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
	for _, fact := range in.facts() {
		lines = append(lines, fact[0]+"\t"+fact[1])
	}
	for _, member := range in.Arrays {
		var facts []string
		for _, fact := range member.facts() {
			facts = append(facts, fact[0]+" "+fact[1])
		}
		lines = append(lines, "array "+printable(member.Name)+"\t"+strings.Join(facts, "; "))
	}
	return lines
}

func (in *inspection) facts() (facts [][2]string) {
	add := func(known bool, name, format string, args ...any) {
		if known {
			facts = append(facts, [2]string{name, fmt.Sprintf(format, args...)})
		}
	}
	var classes []string
	for _, class := range in.Classes {
		classes = append(classes, fmt.Sprintf("%s (%d)", class.Label, class.Count))
	}
	add(in.Type != "", "type", "%s", in.Type)
	add(in.Shape != nil, "shape", "%s", strings.ReplaceAll(strings.Trim(fmt.Sprint(in.Shape), "[]"), " ", " x "))
	add(in.Columns != nil, "columns", "%s", someOf(in.Columns))
	add(in.Range != nil, "values", "%s", strings.ReplaceAll(strings.Trim(fmt.Sprintf("%.6g", in.Range), "[]"), " ", " to "))
	add(in.NonFinite > 0, "not finite", "%d", in.NonFinite)
	add(in.SPD != nil && *in.SPD, "matrices", "%s positive definite", map[bool]string{false: "symmetric", true: "Hermitian"}[strings.HasPrefix(in.Type, "complex")])
	add(classes != nil, "classes", "%s", someOf(classes))
	add(in.Problem != "", "remark", "%s", printable(in.Problem))
	return facts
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
