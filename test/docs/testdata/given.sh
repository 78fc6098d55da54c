# What each page takes for granted. One without a function here gets a server.

serve() {
	roost serve "$@" 2>>"$stage/server.log" &
	server=$!
	roost status --wait 90s >/dev/null
	eval "$(roost env)"
}

counter() {
	roost template create counter --public --scope PUBLISHED -- roost-counter
	roost actor create a1 --template counter
}

notes() { cp -r docs/examples/notes .; }

given_README() { :; }
given_tutorial() { :; }
given_boskos() { :; }
given_install() { :; }

given_actors() {
	serve
	notes
	counter
	roost actor call a1 -X POST
	roost template create notes --from notes -- python3 app.py
	printf key | roost secret create n1-key
}

given_api() {
	serve
	notes
}

given_background() {
	serve
	counter
}

given_cli() {
	serve
	counter
	roost actor resume a1
	roost apply -f docs/examples/shop.yaml
	roost executable create job -- true
	echo "$ROOST_TOKEN" >token
	ln -s "$ROOST_DATA_DIR" data
}

given_code() {
	serve
	notes
	cp -r notes notes-v2
	cp docs/examples/store_v2.py notes-v2/store.py
}

given_executables() {
	serve
	printf 'test:\n\t@echo ok\n' >Makefile
	printf '#!/bin/sh\nexec sleep 600\n' >worker
	chmod +x worker
}

given_inside() {
	serve
	notes
	roost template create notes --from notes -- python3 app.py
	roost actor create a1 --template notes
	roost actor call a1
	roost actor exec a1 -- sh -c 'mkdir reports && echo 1 >reports/monday'
	mkdir seed && echo 1 >seed/file
}

given_leases() {
	serve
	roost template create browser --public -- roost-counter
	roost actor create browser --template browser
	roost actor call browser -X POST
	roost actor suspend browser
}

given_manifests() {
	serve
	notes
	roost tenant create acme
	roost -t acme template create cart -- roost-counter
	mkdir shop
	cat >shop/shop.yaml <<-END
		{kind: Pool, metadata: {name: tills, labels: {app: shop}}, spec: {minCount: 1, maxCount: 1}}
		---
		{kind: Application, metadata: {name: shop, labels: {app: shop}}, spec: {selector: {matchLabels: {app: shop}}}}
	END
}

given_sandboxes() {
	roost doctor || exit 77
	serve
	mkdir agent
	cat >agent/main.py <<-END
		import http.server, os
		http.server.HTTPServer((os.environ["HOST"], int(os.environ["PORT"])), http.server.SimpleHTTPRequestHandler).serve_forever()
	END
}

# Three servers with TLS on their public ports, reached as from another machine. The list of routers starts with one that is down.
given_security() {
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=roost -addext subjectAltName=IP:127.0.0.1
	openssl rand -hex 32 >secret
	mkdir store
	local member nats=() http=() routers=("https://$ROOST_ROUTER_ADDR")
	for member in ${members//,/ }; do
		roost serve --data-dir "${member%=*}" --cluster-name "${member%=*}" --cluster "$members" --cluster-secret-file secret \
			--snapshot-store "$PWD/store" --election-timeout 3s --tls-cert cert.pem --tls-key key.pem --slots 0 \
			--nats-addr 127.0.0.1:0 --http-addr 127.0.0.1:0 --router-addr 127.0.0.1:0 2>>"$stage/server.log" &
	done
	for member in ${members//,/ }; do
		roost status --data-dir "${member%=*}" --wait 90s >/dev/null
		eval "$(roost env --data-dir "${member%=*}")"
		nats+=("$ROOST_NATS_URL") http+=("$ROOST_HTTP_URL") routers+=("$ROOST_ROUTER_URL")
		unset ROOST_NATS_URL ROOST_HTTP_URL ROOST_ROUTER_URL
	done
	local IFS=,
	export ROOST_NATS_URL="${nats[*]}" ROOST_HTTP_URL="${http[*]}" ROOST_ROUTER_URL="${routers[*]}"
	roost tenant create acme
	roost -t acme template create counter -- roost-counter
	roost -t acme actor create a1 --template counter
	roost -t acme actor create a2 --template counter
	roost -t acme pool create gpus --items gpu-0
	echo hunter22 >password.txt
}

given_snapshots() {
	serve
	counter
	roost actor call a1 -X POST
	roost tenant create acme
}

given_backup() {
	serve
	counter
	roost actor call a1 -X POST
	roost actor suspend a1
}
