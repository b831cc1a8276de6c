/** Copies an instance whose arrow functions or bound methods refer to it. */
import { capturesThis, getSource, listDataProperties } from "./reflection.js";

const VARIABLE_NAME = /(?<![\w$]|[^.]\.)[A-Za-z_$][\w$]*/g;
const BINDING_PATTERN =
  /\bconstructor\s*\(.*?\)\s*\{|\b(?:const|let|var|function)\b\s*(?:\{.*?\}|\[.*?\]|[\w$]+)/gs;

function listClassSources(value: object): string[] {
  const prototype = Object.getPrototypeOf(value);
  if (prototype === null) return [];
  return [getSource(prototype.constructor), ...listClassSources(prototype)];
}

/** Whether `method` may hold a constructor argument, which a new instance would not have. */
function mayCaptureArguments(value: object, key: PropertyKey, method: CallableFunction): boolean {
  if (method.name.startsWith("bound ")) {
    const unbound = Object.getPrototypeOf(value)[method.name.slice("bound ".length)];
    return unbound?.length !== method.length;
  }
  const source = getSource(method);
  const classSource = listClassSources(value).find((text) => text.includes(source));
  if (classSource === undefined) return true;
  const prefix = classSource.slice(0, classSource.indexOf(source));
  // A field initializer is outside the constructor's scope.
  const assignedName = /[{};\s]([\w$]+)\s*=\s*$/.exec(prefix)?.[1];
  if (assignedName === key) return false;
  const variables = new Set(prefix.match(BINDING_PATTERN)?.join(" ").match(VARIABLE_NAME));
  return (source.match(VARIABLE_NAME) ?? []).some(
    (name) => name !== "this" && (name === "arguments" || variables.has(name)),
  );
}

/**
 * Returns an object of the class of `value` with these `descriptors`, or `undefined` if its methods
 * cannot be rebound. Only a constructor can bind an arrow function, so it runs if there is one.
 */
export function createInstance(
  value: object,
  descriptors: PropertyDescriptorMap,
): object | undefined {
  const prototype = Object.getPrototypeOf(value);
  const isInstance = prototype !== null && Object.getPrototypeOf(prototype) !== null;
  const methods = listDataProperties(value).filter(([, member]) => capturesThis(member));
  if (!isInstance || methods.length === 0) return Object.create(prototype, descriptors);
  if (methods.some(([key, method]) => mayCaptureArguments(value, key, method as CallableFunction)))
    return undefined;

  for (const constructorArguments of [[], [{ ...value }]]) {
    try {
      const instance = Reflect.construct(prototype.constructor, constructorArguments) as object;
      // A singleton's constructor returns an object that is in use.
      if (instance === value || Object.getPrototypeOf(instance) !== prototype) return undefined;
      const rebound = new Map(listDataProperties(instance));
      if (methods.some(([key, method]) => getSource(rebound.get(key)) !== getSource(method)))
        continue;
      for (const key of Reflect.ownKeys(instance)) Reflect.deleteProperty(instance, key);
      const reboundDescriptors = { ...descriptors };
      for (const [key, method] of methods) {
        if (descriptors[key]?.value === method)
          reboundDescriptors[key] = { ...descriptors[key], value: rebound.get(key) };
      }
      return Object.defineProperties(instance, reboundDescriptors);
    } catch {
      // The constructor requires other arguments, or freezes the instance.
    }
  }
  return undefined;
}
