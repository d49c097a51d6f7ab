#!/bin/sh
# A server of the sessions era that only shakes hands. It is cheap enough to start a thousand times.
while read -r line; do
    id=${line#*\"id\":}
    head="{\"jsonrpc\":\"2.0\",\"id\":${id%%,*}"
    case $line in
    *'"method":"initialize"'*)
        echo "$head,"'"result":{"protocolVersion":"2025-11-25","capabilities":{},"serverInfo":{"name":"tiny","version":"1"}}}'
        ;;
    *'"id":'*) echo "$head,"'"error":{"code":-32601,"message":"Method not found"}}' ;;
    esac
done
