// Drives npm's @memobase/memobase, found through NODE_PATH: drive.cjs SERVER_URL KEY.
const assert = require("node:assert/strict");
const { randomUUID } = require("node:crypto");
const sdk = require("@memobase/memobase");

const [url, key] = process.argv.slice(2);
const DOG = "My dog is called Biscuit.";
const called = new Set();

// Notes each method that is called on it.
const watched = (target) =>
  new Proxy(target, {
    get(_, name) {
      called.add(`${target.constructor.name}.${String(name)}`);
      return target[name];
    },
  });

async function users(client) {
  assert.equal(await client.ping(), true);
  assert.equal(await client.updateConfig("event_tags: [mood]"), true);
  assert.equal(await client.updateConfig("event_tags: ["), false);
  assert.equal(await client.getConfig(), "event_tags: [mood]");

  const id = await client.addUser({ plan: "free" });
  assert.equal(await client.updateUser(id, { plan: "pro" }), id);
  assert.deepEqual((await client.getUser(id)).fields.data, { data: { plan: "pro" } });
  assert.deepEqual([await client.deleteUser(id), await client.deleteUser(id)], [true, false]);
  await assert.rejects(client.getUser(id), /does not exist/);
  return watched(await client.getOrCreateUser(randomUUID()));
}

async function blobs(user) {
  const messages = [{ role: "user", content: DOG, alias: "Ada", created_at: "noon" }];
  const id = await user.insert({ type: "chat", messages, fields: { a: 1 }, created_at: new Date() });
  const blob = await user.get(id);
  assert.deepEqual([blob.blob_data, blob.fields], [{ messages }, { a: 1 }]);
  assert.deepEqual(await user.getAll("chat"), [id]);
  assert.equal(await user.delete(await user.insert({ type: "code", content: "x = 1" }, true)), true);
  assert.deepEqual(await user.getAll("code"), []);
  await assert.rejects(user.insert({ type: "image", url: "cat.png" }), /image/);
  assert.equal(await user.flush("chat", true), true);
}

async function profiles(user) {
  const topics = async (...filters) => (await user.profile(1000, ...filters)).map((row) => row.topic);
  const id = await user.addProfile("pilot", "work", "title");
  assert.equal(await user.updateProfile(id, "captain", "work", "rank"), true);
  const [row] = await user.profile();
  assert.deepEqual([row.id, row.content, row.sub_topic], [id, "captain", "rank"]);
  assert.ok(Math.abs(row.updated_at - Date.now()) < 60_000);
  assert.deepEqual(await topics(["pets"]), ["pets", "work"]);
  assert.deepEqual(await topics(undefined, ["work"]), ["work"]);
  assert.deepEqual(await topics(undefined, undefined, 1, { work: 0 }), ["pets"]);
  assert.equal(await user.deleteProfile(id), true);
  assert.deepEqual(await topics(), ["pets"]);
}

async function events(user) {
  const [event] = await user.event(5, 500);
  assert.deepEqual(event.event_data, {
    profile_delta: [{ content: DOG, attributes: { topic: "pets", sub_topic: "dog" } }],
    event_tip: `- ${DOG}`,
    event_tags: [{ tag: "mood", value: "glad" }],
  });
  assert.equal((await user.searchEvent("puppy"))[0].id, event.id);
  const [gist] = await user.searchEventGist("puppy");
  assert.deepEqual([gist.gist_data.content, gist.similarity > 0.2], [`- ${DOG}`, true]);
  assert.ok((await user.context()).includes(`- pets::dog: ${DOG}\n`));

  assert.equal(await user.updateEvent(event.id, { event_tip: "- Ada teaches C#." }), true);
  const chats = [{ role: "user", content: "Q&A: who teaches C#?" }];
  const context = await user.context(500, 1, ["pets"], [], { pets: 0 }, 0.5, true, chats, 0.2, "<{event_section}>");
  assert.equal(context, "<- Ada teaches C#.>");
  assert.equal(await user.deleteEvent(event.id), true);
  assert.deepEqual(await user.event(), []);
}

async function main() {
  const client = watched(new sdk.MemoBaseClient(url, key));
  const user = await users(client);
  await blobs(user);
  await profiles(user);
  await events(user);

  const listed = sdk.GetProjectUsersResponse.parse(await client.getUsers());
  assert.deepEqual([listed.count, listed.users[0].id], [1, user.userId]);
  const [today] = (await client.getUsage(2)).map((day) => sdk.GetProjectUsageItemResponse.parse(day));
  assert.deepEqual([today.total_insert, today.total_success_insert], [3, 2]);

  for (const kind of [sdk.MemoBaseClient, sdk.User]) {
    const methods = Object.getOwnPropertyNames(kind.prototype).filter((name) => name !== "constructor");
    assert.deepEqual(methods.filter((name) => !called.has(`${kind.name}.${name}`)), []);
  }
}

main();
