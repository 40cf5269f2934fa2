module bucketwright.io/sdk

go 1.26
