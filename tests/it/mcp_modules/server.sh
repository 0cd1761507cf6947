# An MCP server on stdio. It adds each message to the file `received`. MODE chooses its manners:
#   (none)   revision 2025-11-25
#   current  revision 2026-07-28, with no `initialize`
#   brittle  exits if `server/discover` comes before `initialize`
#   noisy    prints other things on stdout
#   mute     never answers
#   clingy   ignores SIGTERM and the end of its stdin

echo $$ >>pids
[ "$MODE" = clingy ] && trap '' TERM
[ "$MODE" = noisy ] && printf 'Starting up…\nlistening 1\n\n{"level":30,"msg":"ready"}\n\377\376\n'

answer() {
  [ "$MODE" = noisy ] && printf 'working...'
  printf '{"jsonrpc":"2.0","id":%s,"result":{%s}}\n' "$id" "$complete$1"
}
fail() { printf '{"jsonrpc":"2.0","id":%s,"error":{"code":%s,"message":"%s"}}\n' "$id" "$1" "$2"; }
say() { answer "\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]"; }
tool() { printf '{"name":"%s","inputSchema":{"type":"object"}},' "$@"; }

[ "$MODE" = current ] && complete='"resultType":"complete","ttlMs":0,"cacheScope":"private",'
capabilities='"capabilities":{"tools":{"listChanged":true}}'
typed='{"name":"typed","description":"Has types.","annotations":{"readOnlyHint":true},
"inputSchema":{"type":"object","required":["city","note"],"$defs":{"Stop":{"type":"object","properties":{"next":{"$ref":"#/$defs/Stop"}}}},
"properties":{"city":{"type":"string","description":"Where."},"days":{"type":"integer"},"unit":{"enum":["C","F"]},
"note":{"anyOf":[{"type":"string"},{"type":"null"}]},"stops":{"type":"array","items":{"$ref":"#/$defs/Stop"}}}},
"outputSchema":{"type":"object","required":["degrees"],"properties":{"degrees":{"type":"number"}}}}'

while IFS= read -r line; do
  printf '%s\n' "$line" >>received
  id=${line#*\"id\":} && id=${id%%,*}
  name=${line##*\"name\":\"} && name=${name%%\"*}
  case $MODE:$line in
    mute:*) ;;
    brittle:*'"server/discover"'*) exit 1 ;;
    current:*'"server/discover"'*) answer "\"supportedVersions\":[\"2026-07-28\"],$capabilities" ;;
    current:*'"initialize"'* | current:*'"ping"'*) fail -32601 'Method not found' ;;
    *'"server/discover"'*) fail -32601 'Method not found' ;;
    *'"initialize"'*) answer "\"protocolVersion\":\"2025-11-25\",$capabilities,\"serverInfo\":{\"name\":\"mock\",\"version\":\"1\"}" ;;
    *'"ping"'*) answer ;;
    *'"tools/list"'*'"cursor"'*) answer "\"tools\":[$(tool $(cat more 2>/dev/null) pid)$(echo "$typed" | tr -d '\n')]" ;;
    *'"tools/list"'*)
      names=$(tool mirror media env probe hang refuse crash fail garble grow quit get_user get-user 'a b/c')
      answer "\"nextCursor\":\"2\",\"tools\":[$names$(tool getUser | sed 's/,$//')]"
      ;;
    *'"tools/call"'*)
      case $name in
        pid) say $$ ;;
        mirror) arguments=${line#*\"arguments\":} && answer "\"content\":[],\"structuredContent\":${arguments%\}\}}" ;;
        media) answer '"structuredContent":{"file1":1},"content":[{"type":"text","text":"a"},{"type":"image","data":"aGk=","mimeType":"image/png"},{"type":"text","text":"b"},{"type":"resource_link","uri":"file:///x","name":"x"}]' ;;
        env) env >environment && echo "my key is $KEY" >&2 && echo "again $KEY" && fail -32602 "bad key $KEY" ;;
        probe) if sh probe.sh >/dev/null 2>&1; then say allowed; else say denied; fi ;;
        hang) ;;
        refuse) fail -32602 'no such city' ;;
        crash) fail -32603 'out of disk' ;;
        fail) answer '"isError":true,"content":[{"type":"text","text":"it is raining"}]' ;;
        garble) printf '{"jsonrpc":"2.0","id":%s,"error":"oops"}\n' "$id" ;;
        grow) echo fresh >more && echo '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}' && say grown ;;
        quit) say bye && exit 0 ;;
        *) say "$name" ;;
      esac
      ;;
  esac
done
[ "$MODE" = clingy ] && exec sleep 600
exit 0
