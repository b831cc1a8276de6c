import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";
import { createAutoReviewer } from "./support.mjs";

const HIDDEN = Symbol("hidden");

class Payment {
  constructor(fields) {
    Object.assign(this, fields);
  }
}

class MaskedAccount {
  number = "DE0011112233";
  limit = 100;

  toJSON() {
    return { number: `****${this.number.slice(-4)}`, limit: this.limit };
  }
}

class Cents {
  #count;

  constructor(count) {
    this.#count = count;
  }

  add(count) {
    this.#count += count;
  }

  toJSON() {
    return this.#count;
  }
}

class Session {
  #token = "private";
  limit = 100;

  getToken() {
    return this.#token;
  }
}

/** Returns the argument that the guarded function receives after `changes` are merged. */
function runGuarded(input, changes = {}, options = {}) {
  const { gate } = createAutoReviewer((artefact) => ({ ...artefact, ...changes }));
  return gate.guard((received) => received, { kind: "k", ...options })(input);
}

test("unedited values keep their types, hidden fields and key order", async () => {
  const createInput = (memo) => {
    const input = new Payment({
      url: new URL("https://example.org/a"),
      memo,
      due: new Date(5),
      absent: undefined,
      count: 7n,
      bytes: Buffer.from("abc"),
      account: new MaskedAccount(),
    });
    return Object.defineProperty(input, HIDDEN, { value: new Map([["a", [1]]]) });
  };
  const received = await runGuarded(createInput("rent"), { memo: "edited" });
  assert.deepEqual(received, createInput("edited"));
  assert.deepEqual(Reflect.ownKeys(received), Reflect.ownKeys(createInput()));
  assert.deepEqual(received[HIDDEN], new Map([["a", [1]]]));
});

test("a mutation after the call has no effect", async () => {
  const createInput = () => ({
    lines: [{ due: new Date(5) }],
    bytes: Buffer.from("a"),
    url: new URL("https://example.org"),
    account: new MaskedAccount(),
  });
  const input = createInput();
  const received = runGuarded(input);
  input.lines[0].due.setTime(9);
  input.lines.push(1);
  input.bytes.fill(0);
  input.url.pathname = "/other";
  input.account.number = "XX0011112233";
  assert.deepEqual(await received, createInput());
});

const TYPED_EDITS = {
  Date: [new Date(0), "2027-03-01T10:00+02:00", new Date("2027-03-01T08:00Z")],
  BigInt: [5n, 4, 4n],
  URL: [
    new URL("https://example.org/a"),
    "https://example.org/b",
    new URL("https://example.org/b"),
  ],
  Buffer: [Buffer.from([1]), { type: "Buffer", data: [2, 3] }, Buffer.from([2, 3])],
  "array of dates": [
    [new Date(0)],
    [new Date(0).toJSON(), new Date(1).toJSON()],
    [new Date(0), new Date(1)],
  ],
  "frozen object": [Object.freeze({ count: 1 }), { count: 2 }, { count: 2 }],
  "object with toJSON": [
    new MaskedAccount(),
    { number: "****2233", limit: 5 },
    Object.assign(new MaskedAccount(), { limit: 5 }),
  ],
};

for (const [name, [value, edited, expected]] of Object.entries(TYPED_EDITS)) {
  test(`an edited ${name} keeps its type`, async () => {
    assert.deepEqual(await runGuarded({ value }, { value: edited }), { value: expected });
  });
}

test("an object with private fields is shared, or rebuilt from its JSON form", async () => {
  const received = await runGuarded({ session: new Session(), price: new Cents(5) }, { price: 4 });
  assert.equal(received.session.getToken(), "private");
  assert.equal(received.price.toJSON(), 4);
});

test("a mutation of private fields is reverted if the JSON form holds them", async () => {
  const price = new Cents(5);
  const received = runGuarded({ price });
  price.add(900);
  assert.equal((await received).price.toJSON(), 5);
});

test("an edit that does not fit the value's type fails before the claim", async () => {
  for (const [value, edited] of [
    [new Date(0), "2027-02-30"],
    [5n, 1.5],
    [new Session(), { limit: 5 }],
    [Buffer.from([1]), { type: "Buffer", data: [256] }],
  ]) {
    const { gate, listMethods } = createAutoReviewer(() => ({ value: edited }));
    await assert.rejects(
      gate.guard(assert.fail, { kind: "k", timeout: 0 })({ value }),
      /pending.*edit at \$\.value/,
    );
    assert.ok(!listMethods().includes("task.claim"));
  }
});

test("a mutation of a shared object fails before the claim", async () => {
  const { gate, listMethods } = createAutoReviewer();
  const session = new Session();
  const result = gate.guard(assert.fail, { kind: "k" })({ session });
  session.limit = 999;
  await assert.rejects(result, /changed during its review/);
  assert.ok(!listMethods().includes("task.claim"));
});

test("a __proto__ member stays data when it is kept, edited or added", async () => {
  const edited = '{"__proto__":{"admin":true},"count":2}';
  for (const source of [edited, '{"__proto__":{"admin":false},"count":1}', '{"count":1}']) {
    const received = await runGuarded(JSON.parse(source), JSON.parse(edited));
    assert.deepEqual(received, JSON.parse(edited));
    assert.equal(received.admin, undefined);
  }
});

test("parse validates an edit and restores types, and its transforms are not applied", async () => {
  const parse = ({ amount, fee, due }) => {
    if (amount < 0) throw new RangeError("amount is negative");
    return { amount: amount * 100, fee: fee * 100, due: due && new Date(due) };
  };
  const input = { amount: 500, fee: 30, due: null };
  assert.deepEqual(await runGuarded(input, {}, { parse }), input);
  const received = await runGuarded(input, { amount: 400, due: "2027-03-01" }, { parse });
  assert.deepEqual(received, { amount: 400, fee: 30, due: new Date("2027-03-01") });
  await assert.rejects(
    runGuarded(input, { amount: -1 }, { parse, timeout: 0 }),
    /pending.*amount is negative/,
  );
  await assert.rejects(runGuarded(input, { amuont: 1 }, { parse, timeout: 0 }), /no such member/);
});

test("a coerced edit gets its declared type, or is refused", async () => {
  const runCoerced = (value, edited, coerce) =>
    runGuarded(
      { value },
      { value: edited },
      { parse: (json) => ({ value: coerce(json.value) }), timeout: 0 },
    );
  for (const [value, edited, coerce, expected] of [
    [5, "4", Number, 4],
    [null, "4.50", Number, 4.5],
    [true, "false", (text) => text === "true", false],
    ["a", 4, String, "4"],
    [[5], [5, "4"], (items) => items.map(Number), [5, 4]],
    ["5", "4", (text) => text * 100, "4"],
  ]) {
    assert.deepEqual(await runCoerced(value, edited, coerce), { value: expected });
  }
  for (const [value, edited, coerce] of [
    [500, "400", (text) => text * 100],
    [true, "false", Boolean],
    [5, "", Number],
    [5, null, Number],
    [5, [4], Number],
    [null, "5 January 2027", (text) => new Date(text)],
  ]) {
    await assert.rejects(runCoerced(value, edited, coerce), /pending.*expected type/);
  }
});

test("arrow functions and bound methods read the edited instance", async () => {
  class Invoice {
    getAmount = () => this.amount;

    constructor({ amount, memo }) {
      Object.assign(this, { amount, memo });
      this.getMemo = () => this.memo;
      this.format = this.format.bind(this);
    }

    format() {
      return `${this.memo} ${this.amount}`;
    }
  }
  const input = new Invoice({ amount: 5, memo: "rent" });
  const received = await runGuarded(input, { amount: 4 });
  assert.ok(received instanceof Invoice);
  assert.deepEqual(
    [received.getAmount(), received.getMemo(), received.format()],
    [4, "rent", "rent 4"],
  );
  assert.equal(input.getAmount(), 5);
});

test("an edit is refused if an arrow function captures a constructor argument", async () => {
  class Price {
    amount = 5;

    constructor(currency) {
      this.format = () => `${this.amount} ${currency}`;
    }
  }
  await assert.rejects(
    runGuarded(new Price("EUR"), { amount: 4 }, { timeout: 0 }),
    /cannot be rebuilt/,
  );
});

test("a Temporal edit may use any notation that loses no information", async () => {
  const editTime = async (value, edited) =>
    (await runGuarded({ value }, { value: edited }, { timeout: 0 })).value;
  const instant = Temporal.Instant.from("2027-01-01T09:00Z");
  const dateTime = Temporal.PlainDateTime.from("2027-01-01T09:00");
  assert.ok((await editTime(instant, "2027-01-02T10:00+01:00")).equals("2027-01-02T09:00Z"));
  assert.ok((await editTime(dateTime, "2027-01-02T10:00")).equals("2027-01-02T10:00:00"));
  await assert.rejects(editTime(instant, "2027-01-02T10:00"), /pending/);
  await assert.rejects(editTime(dateTime, "2027-01-02T10:00+01:00"), /pending/);
});

test("an ambiguous list edit is refused only if the items have hidden state", async () => {
  const editLines = (createLine) =>
    runGuarded({ lines: [100, 200].map(createLine) }, { lines: [{ amount: 50 }] }, { timeout: 0 });
  for (const createLine of [
    (amount) => ({ amount, [HIDDEN]: amount }),
    (amount) => ({
      amount,
      account: amount,
      toJSON() {
        return { amount: this.amount };
      },
    }),
    (amount) => Object.defineProperty({ amount }, "account", { value: amount }),
  ]) {
    await assert.rejects(editLines(createLine), /separate steps, or ask for a revision/);
  }
  for (const createLine of [
    (amount) => ({ amount }),
    (amount) => new Payment({ amount }),
    (amount) => ({ amount, due: new Date(0) }),
  ]) {
    assert.equal((await editLines(createLine)).lines[0].amount, 50);
  }
});

/** Returns a seeded generator of integers below `limit`. */
function createRandom(seed) {
  let state = seed;
  return (limit) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * limit);
  };
}

/** Returns an argument, and the same argument with random edits, built independently. */
function generateCase(random, depth = 0) {
  const [oldNumber, isEdited] = [random(1e6), random(4) === 0];
  const leafFactories = [
    Number,
    BigInt,
    (number) => `text ${number}`,
    (number) => new Date(number),
    (number) => new URL(`https://example.org/${number}`),
  ];
  if (depth === 4 || (depth > 0 && random(3) === 0)) {
    const create = leafFactories[random(leafFactories.length)];
    return [create(oldNumber), create(oldNumber + Number(isEdited))];
  }
  const children = Array.from({ length: 1 + random(3) }, () => generateCase(random, depth + 1));
  const sides = [0, 1].map((side) => children.map((pair) => pair[side]));
  if (random(3) === 0) {
    const createItem = (child, index) => {
      return { id: index, name: `item ${index}`, rank: index, child, [HIDDEN]: index };
    };
    const [proposed, expected] = sides.map((side) => side.map(createItem));
    // An item that is moved and mostly rewritten has the same JSON as a new item.
    const isMovable = sides[0].every((child) => typeof child !== "object" || child.toJSON);
    if (isMovable && random(2) === 0) expected.reverse();
    if (isMovable && random(2) === 0) expected.shift();
    return [proposed, expected];
  }
  const names = children.map((_, index) => `${"zma"[random(3)]}${index}`);
  const isInstance = random(2) === 0;
  const [proposed, expected] = sides.map((side) => {
    const fields = {
      ...Object.fromEntries(side.map((child, index) => [names[index], child])),
      absent: undefined,
    };
    return Object.defineProperty(isInstance ? new Payment(fields) : fields, "hidden", {
      value: [oldNumber],
    });
  });
  if (random(5) === 0) delete expected[names[0]];
  if (random(5) === 0) expected.added = { values: [oldNumber] };
  return [proposed, expected];
}

function overwriteRecursively(value) {
  if (value instanceof Date) value.setTime(0);
  else if (value instanceof URL) value.pathname = "/overwritten";
  else if (typeof value === "object") {
    for (const key of Reflect.ownKeys(value)) {
      overwriteRecursively(value[key]);
      if (key !== "length") Reflect.set(value, key, "overwritten");
    }
  }
}

test("generated arguments arrive with exactly the reviewer's changes", async () => {
  const format = (value) => inspect(value, { depth: null, showHidden: true, maxArrayLength: null });
  const toNumber = (_, member) => (typeof member === "bigint" ? Number(member) : member);
  for (let seed = 1; seed <= 300; seed++) {
    const [input, expected] = generateCase(createRandom(seed * 7919));
    const { gate } = createAutoReviewer(() => JSON.parse(JSON.stringify(expected, toNumber)));
    const received = [];
    const result = gate.guard((value) => received.push(value), { kind: "k" })(input);
    overwriteRecursively(input);
    await result;
    assert.equal(format(received), format([expected]), `seed ${seed}`);
  }
});
