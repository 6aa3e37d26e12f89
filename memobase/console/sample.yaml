# A made-up person for `memobase demo`. The memories are written out here, in the model's place.
# A memory cites its chat's messages by number, from 1. Scenes cite memories by their `name`.
chats:
  - days_ago: 12
    session: getting-acquainted
    client: chat-app
    messages:
      - Hello! I'm Ines. I work as a marine biologist at the aquarium in Lisbon.
      - Nice to meet you, Ines. What do you work on there?
      - Mostly seahorse breeding. And please keep answers short, I read them between tank checks.
    summary: Ines introduced herself and her work with seahorses.
    mood: cheerful
    memories:
      - {name: name, from: [1], slot: "basic_info::name", text: Her name is Ines.}
      - {name: city, from: [1], slot: "contact_info::city", text: Ines lives in Lisbon.}
      - {name: job, from: [1, 3], slot: "work::title", text: Ines is a marine biologist who breeds seahorses.}
      - {name: brief, from: [3], type: preference, text: Ines prefers short answers.}
  - days_ago: 9
    session: dinner-ideas
    client: chat-app
    messages:
      - What can I cook tonight? I'm vegetarian, and seriously allergic to peanuts.
      - A chickpea and spinach stew takes twenty minutes and has no nuts.
      - Perfect. I paid for the groceries with my card 4111 1111 1111 1111, can you keep the receipt?
      - I can't store receipts, and I won't keep the card number.
    summary: Ines asked for a vegetarian dinner and mentioned a peanut allergy.
    memories:
      - {name: diet, from: [1], slot: "interest::foods", type: preference, text: Ines is vegetarian.}
      - {name: allergy, from: [1], importance: 0.9, text: Ines is seriously allergic to peanuts.}
  - days_ago: 6
    session: azores-trip
    client: travel-agent
    messages:
      - I'm going diving in the Azores in the spring with my brother Tiago.
      - Pico or Santa Maria would suit divers. Do you have a budget?
      - About 1,400 euros each. Let's go with Pico. I was thinking of a peanut-free cooking class too.
    summary: Ines chose Pico for a diving trip with her brother.
    mood: excited
    memories:
      - {name: dive, from: [1], slot: "interest::sports", text: Ines goes scuba diving.}
      - {name: brother, from: [1], type: entity, text: Tiago is Ines's brother.}
      - {name: pico, from: [1, 3], type: decision, text: "Ines and Tiago will dive at Pico in the spring, for about 1,400 euros each."}
      - {name: class, from: [3], archived: true, text: Ines is considering a peanut-free cooking class on Pico.}
  - days_ago: 2
    session: the-move
    client: chat-app
    messages:
      - Big news, I've moved to Faro! I now lead the seagrass restoration team there.
      - Congratulations! How is the new place?
      - Small, but five minutes from the lagoon. My cat Polvo approves.
    summary: Ines moved to Faro to lead a seagrass restoration team.
    mood: proud
    memories:
      - {replaces: city, from: [1], slot: "contact_info::city", text: "Ines lives in Faro, near the lagoon."}
      - {replaces: job, from: [1], slot: "work::title", text: Ines is a marine biologist who leads a seagrass restoration team.}
      - {name: cat, from: [3], type: entity, text: Ines has a cat called Polvo.}
  - days_ago: 1
    session: survey-plan
    client: chat-app
    messages:
      - Help me plan the seagrass survey. We have three boats and two weeks of neap tides.
      - Start with the eastern channels, while the water is clearest.
    error: The model's reply was not JSON of the shape asked for.
    reply: "Sure! Here is what I would remember: Ines is planning a survey with three"
  - days_ago: 0
    session: weekend
    client: chat-app
    messages:
      - Any quiet beach near Faro for Sunday?
      - Try the ferry to Ilha Deserta, early in the day.
scenes:
  - from: [city, job, cat]
    text: "A new start in Faro: Ines left Lisbon to lead a seagrass restoration team, and lives near the lagoon with her cat Polvo."
  - from: [dive, brother, pico]
    text: "Diving in the Azores: Ines and her brother Tiago plan a spring trip to Pico, for about 1,400 euros each."
  - from: [diet, allergy]
    text: "Eating safely: Ines cooks vegetarian meals and must avoid peanuts."
persona: >-
  Ines is a marine biologist in Faro, happiest in or near the water. She is practical, likes short answers,
  and is close to her brother Tiago. She is vegetarian and seriously allergic to peanuts.
