module DRIVER-NAME

go 1.26

require bucketwright.io/sdk v0.0.0

replace bucketwright.io/sdk => ./sdk
