// Package quantity reads amounts of CPU and memory as Kubernetes writes them.
package quantity

import (
	"fmt"
	"math"
	"regexp"
	"strconv"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Max is low enough for the amounts of thousands of actors to be added up.
const Max = 1 << 50

var (
	pattern     = regexp.MustCompile(`^\s*([0-9]*\.?[0-9]+)\s*([A-Za-z]*)\s*$`)
	cpuUnits    = map[string]float64{"": 1000, "m": 1}
	memoryUnits = map[string]float64{
		"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30, "Ti": 1 << 40,
		"kB": 1e3, "KB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40,
	}
)

// MilliCPU reads cores, such as "2", "0.5" or "500m". Empty is 0.
func MilliCPU(text string) (int64, error) {
	return parse(text, cpuUnits, `cores, such as "2" or "500m"`)
}

// Bytes reads a size, such as "512Mi" or "2G". Empty is 0.
func Bytes(text string) (int64, error) {
	return parse(text, memoryUnits, `a size, such as "512Mi" or "2G"`)
}

func parse(text string, units map[string]float64, expected string) (int64, error) {
	if text == "" {
		return 0, nil
	}
	if match := pattern.FindStringSubmatch(text); match != nil && units[match[2]] != 0 {
		if number, err := strconv.ParseFloat(match[1], 64); err == nil && number*units[match[2]] <= Max {
			return int64(math.Round(number * units[match[2]])), nil
		}
	}
	return 0, fmt.Errorf("must be %s, not %s", expected, apierr.Quote(text))
}

// OfLimits reads limits that were checked when they were set.
func OfLimits(limits *v1.Limits) (amounts v1.Amounts) {
	amounts.MilliCPU, _ = MilliCPU(limits.GetCpu())
	amounts.MemoryBytes, _ = Bytes(limits.GetMemory())
	amounts.DiskBytes, _ = Bytes(limits.GetDisk())
	return amounts
}

// FormatBytes writes a size exactly, in the largest unit that divides it.
func FormatBytes(bytes int64) string {
	for _, unit := range []string{"Ti", "T", "Gi", "G", "Mi", "M", "Ki"} {
		if size := int64(memoryUnits[unit]); bytes > 0 && bytes%size == 0 {
			return fmt.Sprint(bytes/size, unit)
		}
	}
	return strconv.FormatInt(bytes, 10)
}

// FormatMilliCPU writes cores, such as "2" or "500m".
func FormatMilliCPU(milli int64) string {
	if milli%1000 == 0 {
		return strconv.FormatInt(milli/1000, 10)
	}
	return fmt.Sprint(milli, "m")
}
