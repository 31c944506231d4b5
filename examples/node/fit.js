// Fits a model with nothing but stubs generated from proto/, on a channel with stock settings.
//
//   npm install
//   node fit.js 127.0.0.1:7411 ../samplers/hubble.toml
import { createReadStream, readFileSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const [address, modelFile] = process.argv.slice(2);
const schemas = protoLoader.loadSync("steelyard/v1/service.proto", {
  includeDirs: [fileURLToPath(new URL("../../proto", import.meta.url))],
  enums: String,
  longs: String,
  defaults: true,
});
const { Steelyard } = grpc.loadPackageDefinition(schemas).steelyard.v1;
const stub = new Steelyard(address, grpc.credentials.createInsecure());
const call = (name, request) => promisify(stub[name]).call(stub, request);

// A read stream's chunks of 64 kB are well under the limit on a message.
async function upload({ paths, format }) {
  let stream;
  const table = new Promise((done, fail) => {
    stream = stub.uploadTable((error, info) => (error ? fail(error) : done(info)));
  });
  stream.write({ format: format ?? {} });
  for (const path of paths) {
    for await (const data of createReadStream(resolve(dirname(modelFile), path))) {
      stream.write({ file: { name: basename(path), data } });
    }
  }
  stream.end();
  return (await table).id;
}

const spec = await call("parseModel", { name: modelFile, text: readFileSync(modelFile) });
for (const table of spec.tables.filter((table) => table.files)) {
  table.id = await upload(table.files);
  delete table.files;
}
const model = await call("createModel", spec);

let run = await call("startRun", { modelId: model.id, options: { seed: 1 } });
for await (const update of stub.watchRun({ id: run.id })) run = update.run;
if (run.state !== "FINISHED") throw new Error(`${run.state}: ${run.error}`);

const { ok, problems, parameters } = run.summary;
const points = parameters.filter((p) => !p.derived).map((p) => p.mean);
const { logLikelihood } = await call("evaluate", { modelId: model.id, points, count: 1 });
const estimates = parameters.map(({ name, mean, sd }) => ({ name, mean, sd }));
console.log(JSON.stringify({ ok, problems, estimates, logLikelihood: logLikelihood[0] }, null, 2));
stub.close();
