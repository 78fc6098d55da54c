package quantity

import (
	"fmt"
	"strconv"

	v1 "github.com/roost/roost/proto/roost/v1"
)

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
