resource "proxmox_placement" "dns" {
  spread = "required"

  guests = {
    ns1 = { memory = 1024 }
    ns2 = { memory = 1024 }
  }
}

resource "proxmox_virtual_environment_vm" "dns" {
  for_each  = proxmox_placement.dns.guests
  name      = each.key
  node_name = proxmox_placement.dns.node_names[each.key]
}
