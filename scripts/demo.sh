# ./dev demo: builds Tilewire, and shows one server at work.
# shellcheck shell=bash
source scripts/common.sh

# Waits until it serves, and sets server_address and metrics_address.
start_server() {
  local line attempt
  server_log=$(mktemp)
  build/bin/tilewire-server --listen 127.0.0.1:0 --metrics-listen 127.0.0.1:0 --log-format text \
    --shutdown-delay 0 2>"$server_log" &
  server_pid=$!
  trap 'rm "$server_log"; kill "$server_pid" 2>/dev/null && wait "$server_pid"' EXIT
  for ((attempt = 0; attempt < 600; ++attempt)); do
    if line=$(grep ' serving ' "$server_log"); then
      echo "$line"
      server_address=$(grep -oP ' listen=\K\S+' <<<"$line")
      metrics_address=$(grep -oP ' metrics_listen=\K\S+' <<<"$line")
      return
    fi
    kill -0 "$server_pid" 2>/dev/null || break
    sleep 0.1
  done
  die "the server did not start: $(cat "$server_log")"
}

# scrape HOST:PORT prints the metrics. Bash does it, which spares the demo an HTTP client.
scrape() {
  {
    printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3
    cat <&3
  } 3<>"/dev/tcp/${1%:*}/${1##*:}"
}

build_product tilewire-server tilewire-demo

step "Starting a server"
start_server

step "Running a matmul and a convolution"
build/bin/tilewire-demo "$server_address"

step "From http://$metrics_address/metrics"
scrape "$metrics_address" |
  grep -E '^tilewire_(build_info|(requests|operations|busy_seconds|[a-z]+_bytes)_total)' |
  grep -v ' 0$'
