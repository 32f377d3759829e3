data "proxmox_virtual_environment_containers" "dns" {
  filter {
    name   = "name"
    regex  = true
    values = ["^dns-"]
  }
}

output "container_ids" {
  value = data.proxmox_virtual_environment_containers.dns.containers[*].vm_id
}
