/** Defers a run's settlement until the generator that its action returned has finished. */
import { isObject } from "./reflection.js";

export interface Settler {
  recordSuccess(result: unknown): Promise<void>;
  recordFailure(error: unknown): Promise<void>;
}

type AnyGenerator = Generator | AsyncGenerator;

/** By protocol, to include compiled generators and iterator helpers, which are as lazy. */
export function isGenerator(value: unknown): value is AnyGenerator {
  if (!isObject(value) || !(Symbol.iterator in value || Symbol.asyncIterator in value))
    return false;
  const hasMethod = (name: string) => typeof Reflect.get(value, name) === "function";
  // A database cursor has no `throw`, and wrapping it would hide its other methods.
  const isLazy = hasMethod("throw") || (value instanceof Iterator && hasMethod("return"));
  return hasMethod("next") && isLazy;
}

/** A consumer that stops early leaves the work incomplete, which is recorded as a failure. */
export function relayGenerator(generator: AnyGenerator, settler: Settler): AnyGenerator {
  return Symbol.asyncIterator in generator
    ? relayAsync(generator, settler)
    : relaySync(generator, settler);
}

const CLOSED_EARLY = "the generator was closed before it finished";

function* relaySync(generator: Generator, settler: Settler): Generator {
  let settle = () => settler.recordFailure(CLOSED_EARLY);
  try {
    const result = yield* generator;
    settle = () => settler.recordSuccess(result);
    return result;
  } catch (error) {
    settle = () => settler.recordFailure(error);
    throw error;
  } finally {
    void settle();
  }
}

async function* relayAsync(generator: AsyncGenerator, settler: Settler): AsyncGenerator {
  let settle = () => settler.recordFailure(CLOSED_EARLY);
  try {
    const result = yield* generator;
    settle = () => settler.recordSuccess(result);
    return result;
  } catch (error) {
    settle = () => settler.recordFailure(error);
    throw error;
  } finally {
    await settle();
  }
}
