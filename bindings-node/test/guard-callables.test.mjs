import assert from "node:assert/strict";
import { test } from "node:test";
import { Gate, RunFailed, RunUnsettled } from "chap-coordinator";
import { createAutoReviewer, gateOptions } from "./support.mjs";

const keyed = { kind: "k", key: () => "INV-7" };

function* yieldSync() {
  yield 1;
}

async function* yieldAsync() {
  yield 1;
}

test("kind is required", () => {
  const { gate } = createAutoReviewer();
  for (const options of [undefined, {}, { kind: "" }, { kind: 1 }]) {
    assert.throws(() => gate.guard(function transfer() {}, options), /options\.kind/);
  }
});

test("generator functions, classes and tool objects are rejected at decoration", () => {
  const { gate } = createAutoReviewer();
  for (const generator of [yieldSync, yieldAsync]) {
    for (const action of [generator, generator.bind(null), new Proxy(generator, {})]) {
      assert.throws(() => gate.guard(action, keyed), /generator function/);
    }
  }
  assert.throws(() => gate.guard(class Job {}, keyed), /class Job/);
  assert.throws(() => gate.guard({ execute() {} }, keyed), /execute function/);
});

test("a function without a prototype chain runs", async () => {
  const action = Object.setPrototypeOf(() => "done", null);
  assert.equal(await createAutoReviewer().gate.guard(action, keyed)(1), "done");
});

test("a call without arguments is reviewed as an empty object", async () => {
  const { gate, artefacts } = createAutoReviewer();
  assert.deepEqual(await gate.guard((...received) => received, keyed)(), []);
  assert.deepEqual(artefacts, [{}]);
});

for (const generator of [yieldSync, yieldAsync]) {
  test(`a wrapped ${generator.name} is settled only when it finishes`, async () => {
    const guarded = createAutoReviewer().gate.guard(() => generator(), keyed);
    const iterator = await guarded();
    await assert.rejects(guarded(), RunUnsettled);
    assert.deepEqual(await Array.fromAsync(iterator), [1]);
    assert.equal(await guarded(), null);
  });

  test(`a wrapped ${generator.name} that throws or is closed is settled as failed`, async () => {
    for (const method of ["throw", "return"]) {
      const guarded = createAutoReviewer().gate.guard(() => generator(), keyed);
      const iterator = await guarded();
      await iterator.next();
      await Promise.allSettled([Promise.try(() => iterator[method](new Error("declined")))]);
      await assert.rejects(guarded(), RunFailed);
    }
  });
}

test("a returned cursor is not wrapped as a generator", async () => {
  const cursor = { next() {}, toArray() {}, [Symbol.asyncIterator]() {} };
  assert.equal(await createAutoReviewer().gate.guard(() => cursor, keyed)(), cursor);
});

test("two instances do not share a key, in one gate or across gates", async () => {
  const { coordinator, gate } = createAutoReviewer();
  function pay() {
    return `${this.tenant} ${++this.callCount}`;
  }
  const createAccount = (tenant, accountGate) => ({
    tenant,
    callCount: 0,
    pay: accountGate.guard(pay, keyed),
  });
  const first = createAccount("acme", gate);
  assert.deepEqual([await first.pay(), await first.pay()], ["acme 1", "acme 1"]);
  for (const createGate of [() => gate, () => new Gate(coordinator, gateOptions)]) {
    await assert.rejects(
      createAccount("other", createGate()).pay(),
      /derive the key from the instance/,
    );
    assert.equal(await createAccount("acme", createGate()).pay(), "acme 1");
  }
});

test("instances with private fields need a key that reads this", async () => {
  class Account {
    #tenant;

    constructor(tenant) {
      this.#tenant = tenant;
    }

    getTenant() {
      return this.#tenant;
    }
  }
  const { gate } = createAutoReviewer();
  const { getTenant } = Account.prototype;
  const withSharedKey = gate.guard(getTenant, keyed);
  await withSharedKey.call(new Account("acme"));
  await assert.rejects(withSharedKey.call(new Account("other")), /another instance/);
  const withOwnKey = gate.guard(getTenant, {
    kind: "k",
    key() {
      return this.getTenant();
    },
  });
  for (const tenant of ["acme", "other", "acme"])
    assert.equal(await withOwnKey.call(new Account(tenant)), tenant);
});

class Config {
  constructor(region) {
    this.region = region;
  }
}

for (const [name, createConfig] of Object.entries({
  "an array": (id) => [id],
  "a Set": (id) => new Set([id]),
  "a Map": (id) => new Map([["region", id]]),
  "a class instance": (id) => new Config(id),
  "a deep object": (id) => ({ auth: { users: [{ name: id }] } }),
})) {
  test(`instances that differ only by ${name} do not share a key`, async () => {
    const { coordinator, gate } = createAutoReviewer();
    const runOnInstance = (id, history, instanceGate = new Gate(coordinator, gateOptions)) => {
      const instance = { config: createConfig(id), history, callCount: history.length };
      instance.self = instance;
      return instanceGate.guard(() => id, keyed).call(instance);
    };
    assert.equal(await runOnInstance("a", [], gate), "a");
    await assert.rejects(runOnInstance("b", [], gate), /derive the key from the instance/);
    await assert.rejects(runOnInstance("b", []), /derive the key from the instance/);
    assert.equal(await runOnInstance("a", ["restarted"]), "a");
  });
}

const SECRET = "hunter2-secret-value";

class Login {
  #password = SECRET;

  get password() {
    return this.#password;
  }

  toJSON() {
    return { user: "ana" };
  }
}

test("a number that toJSON masks is redacted, and one that it formats is not", async () => {
  const { gate, readLog } = createAutoReviewer();
  const card = {
    pin: 90817263,
    cents: 123456,
    toJSON: () => ({ pin: "******63", cents: "1234.56" }),
  };
  const action = ({ pin, cents }) => assert.fail(`rejected ${pin} for ${cents}`);
  await assert.rejects(gate.guard(action, { kind: "k" })(card), /90817263/);
  assert.match(readLog(), /rejected \[REDACTED\] for 123456/);
});

const SECRET_CARRIERS = {
  "a private field that toJSON omits": [undefined, new Login()],
  "an object that toJSON masks": [
    undefined,
    { card: { number: SECRET }, toJSON: () => ({ card: "****" }) },
  ],
  "an extra argument": [undefined, {}, SECRET],
  "a nested extra argument": [undefined, {}, { options: [new Map([["name", SECRET]])] }],
  "a header": [undefined, {}, new Headers({ authorization: `Bearer ${SECRET}` })],
  "a credential on this": [{ config: { apiKey: SECRET } }, {}],
  "a URL on this": [{ database: `postgres://app:${SECRET}@db.example.org` }, {}],
  "a non-enumerable field": [undefined, Object.defineProperty({}, "pin", { value: SECRET })],
  "a field that toJSON masks": [undefined, { card: { number: SECRET, toJSON: () => "****" } }],
};

for (const [name, [instance, ...callArguments]] of Object.entries(SECRET_CARRIERS)) {
  test(`${name} is redacted from the logged result and error`, async () => {
    const { gate, readLog } = createAutoReviewer();
    const call = (action) => gate.guard(action, { kind: "k" }).apply(instance, callArguments);
    assert.deepEqual(await call(() => ({ quoted: SECRET })), { quoted: SECRET });
    await assert.rejects(
      call(() => assert.fail(`rejected ${SECRET}`)),
      new RegExp(SECRET),
    );
    assert.doesNotMatch(readLog(), /hunter2/);
    assert.match(readLog(), /rejected \[REDACTED\]/);
  });
}
