/** The media types of text, in lower case and without parameters. */
export const TEXT_TYPE: RegExp =
  /^text\/[\w.+-]{1,80}$|^\w{1,20}\/[\w.-]{1,80}\+(json|xml|yaml)$|^application\/(x-)?(json[l5]?|ndjson|jsonlines|xml|ya?ml|toml|csv|sql|log|sh|shellscript|javascript|typescript)$/;
