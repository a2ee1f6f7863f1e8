package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
)

// standIn takes the place of each non-finite number while encoding/json, which refuses them, runs.
const standIn = -4.1592653589793e-307

// MarshalJSON encodes a result or a report, indented, with null for each number that is not finite.
func MarshalJSON(value any) ([]byte, error) {
	data, err := json.MarshalIndent(value, "", "  ")
	if fault, ok := errors.AsType[*json.UnsupportedValueError](err); !ok || !fault.Value.CanFloat() {
		return data, err
	}
	makeFinite(reflect.ValueOf(&value).Elem())
	data, err = json.MarshalIndent(value, "", "  ")
	return bytes.ReplaceAll(data, fmt.Append(nil, standIn), []byte("null")), err
}

// makeFinite puts in the stand-ins. It copies whatever v refers to, so the caller's data stays as it is.
func makeFinite(v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		for field, value := range v.Fields() {
			if field.Tag.Get("json") != "-" && (field.IsExported() || field.Anonymous) {
				makeFinite(value)
			}
		}
	case !v.CanSet() || v.IsZero():
	case kind == reflect.Float64 && !(math.Abs(v.Float()) <= math.MaxFloat64):
		v.SetFloat(standIn)
	case kind == reflect.Pointer:
		v.Set(finiteCopy(v.Elem()).Addr())
	case kind == reflect.Interface:
		v.Set(finiteCopy(v.Elem()))
	case kind == reflect.Map:
		clone := reflect.MakeMap(v.Type())
		for key, value := range v.Seq2() {
			clone.SetMapIndex(key, finiteCopy(value))
		}
		v.Set(clone)
	case kind == reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		fallthrough
	case kind == reflect.Array:
		for i := range v.Len() {
			makeFinite(v.Index(i))
		}
	}
}

func finiteCopy(v reflect.Value) reflect.Value {
	clone := reflect.New(v.Type()).Elem()
	clone.Set(v)
	makeFinite(clone)
	return clone
}
