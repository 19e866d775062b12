# `fetch.sh COMMAND...` runs Maven or Gradle for the sake of its downloads, since neither can list
# all that its tests will need. Only a download that fails is an error here.
failures='Could not (resolve|transfer|download|GET|find artifact|find [^ ]+:)|could not be resolved'
failures="$failures|Non-resolvable|could not read [0-9]+ project|No plugin found|Failed to fetch"
failures="$failures|was not found in any of|: not found$"

# Java reads no variable for a proxy, and Maven only its settings.
address=${HTTP_PROXY#*//}
host=${address%:*} port=${address##*:}
export JAVA_TOOL_OPTIONS="$JAVA_TOOL_OPTIONS -Dhttp.nonProxyHosts= \
-Dhttp.proxyHost=$host -Dhttp.proxyPort=$port -Dhttps.proxyHost=$host -Dhttps.proxyPort=$port"
proxy="<proxy><host>$host</host><port>$port</port></proxy>"
echo "<settings><proxies>$proxy</proxies></settings>" >/tmp/proxy.xml

PURRALLEL_FETCHES=1 "$@" 2>&1 | tee /tmp/fetch.log
! grep -qE "$failures" /tmp/fetch.log
