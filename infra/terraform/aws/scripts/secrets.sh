# Versions ${versions}. Raising one changes this text, which replaces the VM.
keys=()
for folder in ${folders}; do
    listing=$(aws ssm get-parameters-by-path --path "/${name}/$folder" --with-decryption --output json |
        jq -r '.Parameters[] | "\(.Name | split("/") | last) \(.Value | @base64)"')
    while read -r name value; do
        if [ -z "$name" ]; then
            continue
        elif [ "$folder" = keys ]; then
            keys+=("$name:$(base64 -d <<<"$value")")
        else
            base64 -d <<<"$value" >"$name"
        fi
    done <<<"$listing"
done
echo "$${keys[*]}" >MOORAGE_KEYS

if [ -f STORE_HOST ]; then
    echo "valkeys://moorage:$(<STORE_PASSWORD)@$(<STORE_HOST):6379/0" >MOORAGE_STORE_URL
    rm STORE_HOST STORE_PASSWORD
fi
