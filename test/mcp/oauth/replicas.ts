import type { Store } from "belay";
import { describe, expect, it } from "vitest";
import { kindsOf, startWorld } from "./world.ts";

/** What two services must do when they share a database. `openStores` gives each its store. */
export function describeReplicas(openStores: () => Promise<Store[]>) {
  async function startPair() {
    const [store, second] = await openStores();
    const one = await startWorld({ store, secretKey: "a key that both replicas have" });
    const other = await one.start({ store: second });
    const attempt = await one.ann.begin();
    await attempt.back(await attempt.visit(), undefined, other.url);
    expect((await Promise.all([one.ann.ask(), other.ann.ask()])).flatMap(kindsOf)).toEqual([]);
    return { ...one, other };
  }

  describe("two replicas", () => {
    it("refresh once for each burst of 401s", async () => {
      const { ann, other, issuer, tickets } = await startPair();
      for (const burst of [1, 2]) {
        tickets.expireTokens();
        const replies = await Promise.all([1, 2, 3, 4].flatMap(() => [ann.ask(), other.ann.ask()]));
        expect([replies.flatMap(kindsOf), issuer.refreshes(), issuer.revocations]).toEqual([[], burst, 0]);
      }
    });

    it("refresh when the token that the other stored has been refused too", async () => {
      const { ann, other, issuer, tickets } = await startPair();
      for (const person of [ann, other.ann]) {
        tickets.expireTokens();
        expect(kindsOf(await person.ask())).toEqual([]);
      }
      expect(issuer.refreshes()).toBe(2);
    });

    it("both stop using a sign-in that is ended at one, although the issuer cannot be told", async () => {
      const { ann, other, issuer } = await startPair();
      await issuer.server.stop();
      expect((await ann.signOut()).status).toBe(204);
      expect(kindsOf(await other.ann.ask())[0]).toBe("sign_in");
    });
  });
}
