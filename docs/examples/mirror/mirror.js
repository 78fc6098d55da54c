// Keeps a table of one tenant's objects in a JSON file, in step with Roost. A READ token is enough.
//
//   ROOST_NATS_URL=… ROOST_TOKEN=… node mirror.js TENANT KIND FILE
//
// A subscription loses what is sent while its client is away, so it only says when to ask. The changes
// come from a query, after the position that is saved with the rows.
import { readFile, rename, writeFile } from "node:fs/promises";
import { connect } from "@nats-io/transport-node";

const [tenant, kind, file] = process.argv.slice(2);
const { ROOST_NATS_URL, ROOST_TOKEN, ROOST_CA_FILE } = process.env;
if (!file || !ROOST_NATS_URL || !ROOST_TOKEN) {
  console.error("usage: ROOST_NATS_URL=… ROOST_TOKEN=… node mirror.js TENANT KIND FILE");
  process.exit(2);
}

const nats = await connect({
  servers: ROOST_NATS_URL.split(","),
  token: ROOST_TOKEN,
  tls: ROOST_CA_FILE ? { caFile: ROOST_CA_FILE } : undefined,
  maxReconnectAttempts: -1,
  reconnectTimeWait: 500,
});

// Roost's answer, which asking again will not change.
class Refusal extends Error {
  constructor({ code, message }) {
    super(`${code}: ${message}`);
    this.code = code;
  }
}

// Asks until there is an answer, or the connection has ended for good, as with its token.
async function query(subject, body) {
  for (;;) {
    try {
      const reply = (await nats.request(`roost.query.${tenant}.${subject}`, JSON.stringify(body), { timeout: 5000 })).json();
      if (!reply.error) return reply;
      if (!["UNAVAILABLE", "RESOURCE_EXHAUSTED"].includes(reply.error.code)) throw new Refusal(reply.error);
    } catch (error) {
      if (error instanceof Refusal) throw error;
      if (nats.isClosed()) throw (await nats.closed()) ?? error;
    }
    await new Promise((resolve) => setTimeout(resolve, 500));
  }
}

// Later pages may be newer than the position. The changes after it put that right.
async function list() {
  const rows = new Map();
  let page = { nextPageToken: "" };
  do {
    page = await query(`${kind}.list`, { pageToken: page.nextPageToken });
    for (const object of page.items) rows.set(object.metadata.name, object);
  } while (page.nextPageToken);
  console.log(`listed ${rows.size} at position ${page.position}`);
  return { position: page.position, rows };
}

async function load() {
  try {
    const { position, rows } = JSON.parse(await readFile(file, "utf8"));
    console.log(`going on after position ${position}`);
    return { position, rows: new Map(Object.entries(rows)) };
  } catch (error) {
    if (error.code === "ENOENT") return save(await list());
    throw error;
  }
}

// The rows and their position change together or not at all. In a database, use one transaction.
async function save(table) {
  await writeFile(`${file}.new`, JSON.stringify({ position: table.position, rows: Object.fromEntries(table.rows) }), { flush: true });
  await rename(`${file}.new`, file);
  return table;
}

// Returns the table one page of changes later, or undefined if there are none.
async function advance({ position, rows }) {
  try {
    const page = await query("changes", { after: position, kind });
    if (page.position === position) return undefined;
    for (const change of page.items) {
      if (change.deleted) rows.delete(change.name);
      else rows.set(change.name, change.object);
    }
    return { position: page.position, rows };
  } catch (error) {
    if (error.code !== "OUT_OF_RANGE") throw error;
    console.log(`position ${position} has left the window`);
    return list();
  }
}

let ring = () => {};
nats.subscribe(`roost.changes.${tenant}.${kind}.>`, { callback: () => ring() });
// For what was sent during a reconnect, and to keep the position in the window while only other objects change.
setInterval(() => ring(), 1000);

try {
  for (let table = await load(); ; ) {
    const rung = new Promise((resolve) => (ring = resolve));
    const next = await advance(table);
    if (next) table = await save(next);
    else await rung;
  }
} catch (error) {
  console.error(`mirror: ${error.message}`);
  process.exit(1);
}
