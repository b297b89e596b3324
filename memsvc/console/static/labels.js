// Words for the API's names. A name that is missing here is shown as it is.

import { t } from "./language.js";

export const label = (labels, name) => (Object.hasOwn(labels, name) ? labels[name] : name);

export const ROLES = {
  user: t("User"),
  assistant: t("Assistant"),
  tool: t("Tool"),
  system: t("System"),
};

export const BLOCKS = {
  image: t("Image"),
  audio: t("Audio"),
  document: t("Document"),
  file: t("File"),
  metadata: t("Metadata"),
  usage: t("Tokens used"),
  citations: t("Citations"),
  annotations: t("Citations"),
  cache_control: t("Cache marker"),
  reasoning: t("Thinking"),
  reasoning_content: t("Thinking"),
  reasoning_details: t("Thinking"),
};

/** Of requests. A refusal names a field as its form does. */
export const FIELDS = {
  budget_tokens: t("Budget"),
  system: t("System prompt"),
  k: t("Matches"),
  query: t("Query"),
  phrase: t("Phrase to forget"),
  key: t("Key"),
  value: t("Value"),
  session: t("Session"),
  user: t("User"),
  model: t("Model"),
  message_days: t("Messages expire after"),
  inactive_days: t("Inactive users expire after"),
  legal_hold: t("Legal hold"),
};

export const SOURCES = {
  user: t("This user's own setting"),
  app: t("The app's policy"),
  settings: t("The server's settings"),
};

export const PLACES = {
  text: t("Text"),
  name: t("Speaker"),
  metadata: t("Metadata"),
  tool_call: t("Tool call"),
  tool_result: t("Tool result"),
  citation: t("Citations"),
  thinking: t("Thinking"),
  key: t("Key"),
  value: t("Value"),
  history: t("Earlier value"),
};

export const STATEMENT_KINDS = {
  health: t("Health"),
  limit: t("Limit"),
  wish: t("Standing wish"),
  identity: t("Identity"),
  contact: t("Contact"),
  home: t("Home"),
  work: t("Work"),
  people: t("People"),
  taste: t("Taste"),
  habit: t("Habit"),
  belonging: t("Belonging"),
  plan: t("Plan"),
};

export const FACT_KINDS = {
  value: t("Value"),
  constraint: t("Constraint"),
  decision: t("Decision"),
  code: t("Code"),
};

export const ORIGINS = {
  app: t("Pinned by the app"),
  rules: t("Extracted"),
  conversation: t("Extracted"),
  model: t("Extracted by a model"),
  edit: t("Extracted, then edited"),
};

export const STRATEGIES = {
  retrieval: t("Retrieval"),
  summary: t("Summary"),
  pinned: t("Pinned"),
  window: t("Window"),
  full: t("Full history"),
};

export const PARTS = {
  system: t("System prompt"),
  tools: t("Tools"),
  profile: t("Profile"),
  facts: t("Facts"),
  summary: t("Summary"),
  recent: t("Recent turns"),
  thinking: t("Thinking"),
  snippets: t("Snippets"),
};

export const EDITS = {
  summarised: t("Older turns summarised"),
  dropped: t("Older turns left out"),
  compacted: t("Compacted by the provider"),
  cleared: t("Tool results cleared"),
  cut: t("Cut in the middle"),
  thinking_dropped: t("Thinking left out"),
  blocks_replaced: t("Blocks replaced by text"),
  result_added: t("Missing tool result added"),
  result_dropped: t("Result without a call left out"),
  call_dropped: t("Tool call left out"),
  call_renamed: t("Tool call given a new id"),
  turn_added: t("User turn added"),
  reply_discarded: t("Refused or failed reply left out"),
  server_cleared: t("Tool results cleared by the provider"),
  server_thinking_cleared: t("Thinking cleared by the provider"),
};

export const CAUSES = {
  budget: t("Budget reached"),
  growth: t("Session grew"),
  topic: t("Topic changed"),
  pause: t("After a pause"),
  manual: t("On request"),
  rebuild: t("Rebuilt"),
  clearing: t("Tool results cleared"),
  compaction: t("Compacted by the provider"),
  cut: t("Cut in the middle"),
};

export const COUNTS = {
  users: t("Users"),
  sessions: t("Sessions"),
  messages: t("Messages"),
  facts: t("Facts"),
  summaries: t("Summaries"),
  chunks: t("Chunks"),
  vectors: t("Vectors"),
  snippets: t("Snippets"),
  statements: t("Statements"),
  thinking_blocks: t("Thinking"),
  redacted_messages: t("Redacted messages"),
  redacted_facts: t("Redacted facts"),
};

export const ERASURE_KINDS = {
  messages: t("A request to erase messages"),
  session: t("A request to erase a session"),
  fact: t("A request to erase a fact"),
  statement: t("A request to remove a statement"),
  phrase: t("A request to erase all that held a phrase"),
  redaction: t("A request to redact a phrase"),
  user: t("A request to erase a user"),
  app: t("A request to erase all users"),
  after: t("An edited or regenerated message"),
  retention: t("The end of a retention period"),
};

export const BEYOND_REACH = {
  "earlier backups and exports": t("Earlier backups and exports"),
  "freed disk blocks and snapshots": t("Freed disk blocks and snapshots"),
  "PostgreSQL's write-ahead log, until it is recycled": t("PostgreSQL's write-ahead log"),
  "vectors on the Chroma server's disks": t("Vectors on the Chroma server's disks"),
  "what was sent to the summary model's provider": t("What was sent to the summary model"),
  "what was sent to Anthropic to count tokens": t("What was sent to Anthropic to count tokens"),
  "what the gateway sent to its OpenAI upstream": t("What the gateway sent to its OpenAI server"),
  "what the gateway sent to its Anthropic upstream": t(
    "What the gateway sent to its Anthropic server",
  ),
};

export const SIGNALS = {
  meaning: t("Close in meaning"),
  meaning_of_question: t("Answers a similar question"),
  meaning_nearby: t("Neighbours close in meaning"),
  meaning_of_session: t("Session close in meaning"),
  like_the_best: t("Resembles the best matches"),
  echo: t("Repeats what was just said"),
  keywords: t("Keywords in it or nearby"),
  every_keyword: t("Has every keyword"),
  keywords_of_session: t("Keywords in the session"),
  related_words: t("Related words"),
  identifier: t("Has the exact identifier"),
  speaker: t("The speaker whom the query means"),
  asks: t("Asks a question"),
  date: t("Near the query's date"),
  despite_date: t("Fits well, though from another date"),
  tells_when: t("Says when"),
  about_the_speaker: t("About the speaker"),
  specific: t("Names something specific"),
  length: t("Length"),
  always_or_never: t("A standing instruction or a firm denial"),
  long_reply: t("Part of a long reply"),
  reranker: t("Reranker"),
};
