replicas: 1
image: sample:1
message: hello
