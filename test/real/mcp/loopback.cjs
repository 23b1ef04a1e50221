// Preloaded into servers that would listen on every interface, and have no flag against it.
const dns = require("node:dns");
const { Server } = require("node:net");

const host = "127.0.0.1";
const { listen } = Server.prototype;
const { lookup } = dns;

Server.prototype.listen = function (port, ...rest) {
  // Node looks up even a numeric host, a tick later, and these programs read their port at once.
  dns.lookup = (_host, options, done = options) =>
    options.all ? done(null, [{ address: host, family: 4 }]) : done(null, host, 4);
  try {
    return listen.call(this, { port: Number(port), host }, ...rest.filter((arg) => typeof arg === "function"));
  } finally {
    dns.lookup = lookup;
  }
};
