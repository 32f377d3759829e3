resource "proxmox_haresource" "replica" {
  for_each    = toset(["vm:100", "vm:101"])
  resource_id = each.key
}

resource "proxmox_harule" "apart" {
  rule      = "replicas-apart"
  type      = "resource-affinity"
  affinity  = "negative"
  resources = [for replica in proxmox_haresource.replica : replica.resource_id]
}
