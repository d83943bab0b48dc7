// server-everything takes a port but no address. Loaded first, this binds it to loopback and prints the port.
const { Server } = require("node:net");
const listen = Server.prototype.listen;

Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => process.stdout.write(`${this.address().port}\n`));
};
