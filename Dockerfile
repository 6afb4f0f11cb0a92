# docker build --build-arg VERSION=1.0.0 -t lifeboat .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN GOOS=$TARGETOS GOARCH=$TARGETARCH packaging/image.sh /image

FROM scratch
COPY --from=build /image/ /
COPY --from=build --chown=65532:65532 /image/data/ /data/
USER 65532:65532
WORKDIR /data
# The console, and the bundled broker.
EXPOSE 9480 9092
ENTRYPOINT ["/usr/bin/lifeboat"]
CMD ["run", "/etc/lifeboat/lifeboat.yaml"]
