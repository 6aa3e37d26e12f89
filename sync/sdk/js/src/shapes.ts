/** What is sent and received. Names are the server's, and times are RFC 3339 strings. */

export type Layer = "message" | "memory" | "scene" | "persona";
export type MemoryType = "preference" | "fact" | "decision" | "entity";
export type Message = { role: string; content?: unknown; name?: string; at?: string };
export type Query = Record<string, string | number | boolean | readonly string[] | undefined>;

interface Fields {
  type: MemoryType;
  namespace: string;
  importance: number;
  topic: string;
  sub_topic: string;
  about: string | null;
  entities: string[];
  visible_to: string[];
  private: boolean;
  meta: Record<string, unknown>;
}

export interface MemoryFields extends Partial<Fields> {
  ttl?: number;
  key?: string;
  client?: string;
}

export interface EditFields extends Partial<Fields> {
  content?: string;
  ttl?: number | null;
  archived?: boolean;
  on_conflict?: "reject" | "latest";
  edited_at?: string;
}

export interface Memory extends Fields {
  id: string;
  version: number;
  layer: Layer;
  kind: string;
  state: "current" | "archived";
  pools: string[];
  client: string;
  content: string;
  key: string;
  valid_from: string;
  valid_to: string | null;
  expires_at: string | null;
  created_at: string;
  updated_at: string;
  event_id: string | null;
  sources: string[];
}

export interface RecordOptions {
  namespace?: string;
  session?: string;
  client?: string;
  meta?: Record<string, unknown>;
}

export interface Recorded {
  id: string;
  message_ids: string[];
}

export interface Reading {
  namespaces?: string[];
  timezone?: string;
  rerank?: boolean;
}

export interface RecallOptions extends Reading {
  messages?: Message[];
  max_tokens?: number;
  session?: string;
}

export interface SearchOptions extends Reading {
  limit?: number;
  layers?: Layer[];
  types?: MemoryType[];
  since?: string;
  until?: string;
  as_of?: string;
  include_archived?: boolean;
  explain?: boolean;
}

export interface Item {
  id: string;
  layer: Layer;
  content: string;
  namespace: string;
  at: string;
  score?: number;
  speaker?: string | null;
  session?: string | null;
  explain?: Record<string, number> | null;
}

export interface Context {
  id: string;
  context: string;
  tokens: number;
  items: Item[];
}

export interface Results {
  id: string;
  results: Item[];
}

export interface Change {
  seq: number;
  /** `resync` means that changes were lost, so all that is known of the user must be read afresh. */
  action: "create" | "update" | "delete" | "resync";
  layer: Layer | "user";
  id: string | null;
  namespace: string;
  version: number;
  content: string | null;
  at?: string;
  client?: string;
  kind?: string;
  key?: string;
  expires_at?: string;
  role?: string;
  session?: string;
  private?: boolean;
  archived?: boolean;
}
