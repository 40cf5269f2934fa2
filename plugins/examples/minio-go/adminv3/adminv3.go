// Package adminv3 has madmin-go speak version 3 of the admin API, which open-source MinIO has. It would otherwise try
// version 4 first, and pause before each second try.
package adminv3

import "os"

// madmin reads this as it is initialized. That comes later, since Go takes packages in the order of their paths.
func init() { os.Setenv("MADMIN_API_VERSION", "v3") }
